"""Device selection, reduced precision and CUDA graphs, for any PyTorch module."""
