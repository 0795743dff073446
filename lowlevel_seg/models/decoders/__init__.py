"""Heads that map a backbone's features to logits."""
