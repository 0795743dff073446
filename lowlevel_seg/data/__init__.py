"""Finds, decodes, splits and batches images and masks."""
