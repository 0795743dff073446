"""Reads and writes model files, run directories and results."""
