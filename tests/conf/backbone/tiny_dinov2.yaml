# @package _global_
defaults:
  - override /decoder: light

backbone:
  _target_: lowlevel_seg.models.ViTBackbone
  architecture: vit_small_patch14_dinov2
  hub: null
  weights: random
  options: {embed_dim: 32, depth: 4, num_heads: 2, init_values: 0.5, img_size: 70}
