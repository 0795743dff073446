# @package _global_
defaults:
  - override /decoder: light

backbone:
  _target_: lowlevel_seg.models.SamBackbone
  architecture: samvit_base_patch16.sa1b
  hub: facebook/sam-vit-base
  weights: null
  licence: Apache 2.0
  taps: null  # 0-based indices of the blocks that the decoder reads; null: four, evenly spaced
