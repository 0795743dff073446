"""Readers of the formats that labeling tools export."""
