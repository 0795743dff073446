# @package _global_
# U2PL's Cityscapes config, which the rain paper follows.
defaults:
  - override /backbone: resnet101
  - override /semi: u2pl
  - override /optimizer: sgd
  - override /scheduler: polynomial
