# @package _global_
defaults:
  - _mit

backbone:
  hub: nvidia/mit-b5
  options:
    depths: [3, 6, 40, 3]
