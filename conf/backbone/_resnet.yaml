# @package _global_
defaults:
  - override /decoder: deeplab
  - override /tuner: full

backbone:
  _target_: lowlevel_seg.models.ResNetBackbone
  hub: timm/${backbone.architecture}
  weights: null
  licence: BSD 3-Clause
  options:
    output_stride: 8
