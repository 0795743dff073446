# @package _global_
defaults:
  - _mit
  - override /decoder: segformer_256

backbone:
  hub: nvidia/mit-b0
  options:
    depths: [2, 2, 2, 2]
    embed_dims: [32, 64, 160, 256]
