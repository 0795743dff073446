# @package _global_
defaults:
  - override /decoder: light
  - override /tuner: full

backbone:
  _target_: lowlevel_seg.models.TimmBackbone
  architecture: ???  # a timm model name, with or without a pretrained tag
  hub: null  # null: timm's hub id for the architecture
  weights: null
  taps: null  # timm's out_indices; null: the deepest four of its default feature maps
