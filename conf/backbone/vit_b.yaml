# @package _global_
defaults:
  - override /decoder: setr

backbone:
  _target_: lowlevel_seg.models.ViTBackbone
  architecture: vit_base_patch16_224.augreg_in21k
  hub: timm/vit_base_patch16_224.augreg_in21k
  weights: null
  licence: Apache 2.0
  taps: null  # 0-based indices of the blocks that the decoder reads; null: four, evenly spaced
