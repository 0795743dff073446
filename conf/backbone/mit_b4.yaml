# @package _global_
defaults:
  - _mit

backbone:
  hub: nvidia/mit-b4
  options:
    depths: [3, 8, 27, 3]
