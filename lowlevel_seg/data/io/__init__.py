"""Reads and pairs image, mask and prediction files."""
