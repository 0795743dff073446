# @package _global_
r: 16
tuner:
  _target_: lowlevel_seg.models.EVPv2
  r: ${r}
