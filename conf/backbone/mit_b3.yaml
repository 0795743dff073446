# @package _global_
defaults:
  - _mit

backbone:
  hub: nvidia/mit-b3
  options:
    depths: [3, 4, 18, 3]
