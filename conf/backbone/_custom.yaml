# @package _global_
# Selected by backbone=module.Class.
defaults:
  - override /decoder: light

backbone:
  _target_: ???
  architecture: ???
  hub: null
  weights: null
