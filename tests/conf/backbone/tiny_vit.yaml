# @package _global_
defaults:
  - override /decoder: setr

backbone:
  _target_: lowlevel_seg.models.ViTBackbone
  architecture: vit_base_patch16_224.augreg_in21k
  hub: null
  weights: random
  options: {embed_dim: 32, depth: 4, num_heads: 2}
  taps: null
