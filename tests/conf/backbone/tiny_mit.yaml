# @package _global_
defaults:
  - override /decoder: segformer_256

backbone:
  _target_: lowlevel_seg.models.PyramidBackbone
  architecture: pvt_v2_b0
  hub: null
  weights: random
  options: {embed_dims: [16, 32, 40, 64], depths: [1, 2, 2, 1], mlp_ratios: 2, drop_path_rate: 0.1}
