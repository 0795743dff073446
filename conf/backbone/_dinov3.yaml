# @package _global_
defaults:
  - override /decoder: light

backbone:
  _target_: lowlevel_seg.models.RotaryViTBackbone
  hub: timm/${backbone.architecture}
  weights: null
  licence: Meta's DINOv3 License, which restricts some uses
  taps: null  # 0-based indices of the blocks that the decoder reads; null: four, evenly spaced
