# @package _global_
defaults:
  - _sam2
  - _self_

backbone:
  architecture: sam2_hiera_tiny.fb_r896_2pt1
  hub: facebook/sam2.1-hiera-tiny
