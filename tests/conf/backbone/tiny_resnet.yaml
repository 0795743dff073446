# @package _global_
defaults:
  - _resnet
  - _self_

backbone:
  architecture: resnet18
  hub: null
  weights: random
  options: {output_stride: 8, layers: [1, 1, 1, 1], channels: [8, 16, 24, 32]}
