# @package _global_
defaults:
  - _dinov3
  - _self_

backbone:
  architecture: vit_small_patch16_dinov3.lvd1689m
