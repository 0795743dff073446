# @package _global_
defaults:
  - override /decoder: light

backbone:
  _target_: lowlevel_seg.models.SamBackbone
  architecture: samvit_base_patch16.sa1b
  hub: null
  weights: random
  options: {embed_dim: 32, depth: 4, num_heads: 2, window_size: 3, global_attn_indexes: [1, 3], img_size: 128}
