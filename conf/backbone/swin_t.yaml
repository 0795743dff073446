# @package _global_
defaults:
  - _swin
  - _self_

backbone:
  architecture: swin_tiny_patch4_window7_224.ms_in1k
