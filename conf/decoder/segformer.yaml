_target_: lowlevel_seg.models.SegFormerDecoder
width: 768
