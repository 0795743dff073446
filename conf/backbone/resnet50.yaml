# @package _global_
defaults:
  - _resnet

backbone:
  architecture: resnet50.tv_in1k
