_target_: lowlevel_seg.models.DeepLabDecoder
width: 256
rates: [12, 24, 36]  # for output stride 8; halve them for 16
