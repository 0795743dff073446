"""Every metric as plain NumPy, under the `standard` and `paper` protocols. Nothing here imports torch."""
