# @package _global_
defaults:
  - override /decoder: light

backbone:
  _target_: lowlevel_seg.models.ViTBackbone
  architecture: vit_base_patch14_dinov2.lvd142m
  hub: timm/vit_base_patch14_dinov2.lvd142m
  weights: null
  licence: Apache 2.0
  taps: null  # 0-based indices of the blocks that the decoder reads; null: four, evenly spaced
