# @package _global_
defaults:
  - override /decoder: segformer_256

backbone:
  _target_: lowlevel_seg.models.HieraBackbone
  weights: null
  licence: Apache 2.0
