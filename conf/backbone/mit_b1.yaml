# @package _global_
defaults:
  - _mit
  - override /decoder: segformer_256

backbone:
  hub: nvidia/mit-b1
  options:
    depths: [2, 2, 2, 2]
