_target_: lowlevel_seg.models.SetrDecoder
width: 256
