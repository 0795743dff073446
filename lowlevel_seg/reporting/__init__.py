"""Builds the report's tables, plot and galleries from stored results."""
