# @package _global_
# The base config of MiT-B0 to B5, which are timm's PVTv2 with these options.
backbone:
  _target_: lowlevel_seg.models.PyramidBackbone
  architecture: pvt_v2_b2.in1k
  weights: null
  licence: NVIDIA's licence, for non-commercial use only
  options:
    embed_dims: [64, 128, 320, 512]
    mlp_ratios: 4
    drop_path_rate: 0.1
