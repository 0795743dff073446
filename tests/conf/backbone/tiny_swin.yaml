# @package _global_
defaults:
  - _swin
  - _self_

backbone:
  architecture: swin_tiny_patch4_window7_224
  hub: null
  weights: random
  options: {embed_dim: 16, depths: [2, 1, 1], num_heads: [1, 2, 2], window_size: 3, mlp_ratio: 2}
