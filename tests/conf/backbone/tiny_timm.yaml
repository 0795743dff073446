# @package _global_
defaults:
  - timm
  - _self_

backbone:
  architecture: convnext_atto
  weights: random
  options: {depths: [1, 1, 1, 1], dims: [8, 16, 24, 32]}
