"""Finds samples: in catalog datasets, in a user's directory, or by generating them."""
