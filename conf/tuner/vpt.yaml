_target_: lowlevel_seg.models.VPT
tokens: 10
