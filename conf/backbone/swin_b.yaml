# @package _global_
defaults:
  - _swin
  - _self_

backbone:
  architecture: swin_base_patch4_window7_224.ms_in22k_ft_in1k
