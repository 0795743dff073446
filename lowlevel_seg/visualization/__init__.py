"""Image grids, overlays and curves."""
