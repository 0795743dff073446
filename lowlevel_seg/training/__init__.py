"""Training with Lightning: the module, objectives, callbacks and checkpoints."""
