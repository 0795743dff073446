# @package _global_
defaults:
  - override /decoder: segformer_256

backbone:
  _target_: lowlevel_seg.models.SwinBackbone
  hub: timm/${backbone.architecture}
  weights: null
  licence: MIT
