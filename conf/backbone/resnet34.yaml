# @package _global_
defaults:
  - _resnet

backbone:
  architecture: resnet34.tv_in1k
