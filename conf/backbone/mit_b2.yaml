# @package _global_
defaults:
  - _mit

backbone:
  hub: nvidia/mit-b2
  options:
    depths: [3, 4, 6, 3]
