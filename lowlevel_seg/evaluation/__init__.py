"""Scores models and saved predictions, and writes the results."""
