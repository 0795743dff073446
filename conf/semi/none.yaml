# @package _global_
semi: null
