# @package _global_
defaults:
  - _sam2
  - _self_

backbone:
  architecture: sam2_hiera_tiny
  hub: null
  weights: random
  options: {embed_dim: 16, stages: [1, 2, 3], window_spec: [4, 6, 3], q_pool: 2, global_att_blocks: [5]}
