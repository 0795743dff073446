# @package _global_
refine: null
