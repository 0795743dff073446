# @package _global_
# With recipe=strong, the recipe selects the model and the optimizer.
defaults:
  - override /semi: u2pl
