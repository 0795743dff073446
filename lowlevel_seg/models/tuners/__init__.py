"""Fine-tuning methods, each implemented once for all backbone families."""
