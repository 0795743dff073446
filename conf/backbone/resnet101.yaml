# @package _global_
defaults:
  - _resnet

backbone:
  architecture: resnet101s.gluon_in1k  # with U2PL's stem of three convolutions
  licence: Apache 2.0
