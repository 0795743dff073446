# @package _global_
defaults:
  - _sam2
  - _self_

backbone:
  architecture: sam2_hiera_large.fb_r1024_2pt1
  hub: facebook/sam2.1-hiera-large
