# @package _global_
defaults:
  - override /recipe: strong
