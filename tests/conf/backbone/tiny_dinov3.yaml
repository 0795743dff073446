# @package _global_
defaults:
  - _dinov3
  - _self_

backbone:
  architecture: vit_small_patch16_dinov3
  hub: null
  weights: random
  options: {embed_dim: 32, depth: 2, num_heads: 2, init_values: 0.5}
