# @package _global_
defaults:
  - _resnet

backbone:
  architecture: resnet18.tv_in1k
