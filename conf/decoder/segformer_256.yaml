# SegFormer's decoder width for MiT-B0 and B1.
_target_: lowlevel_seg.models.SegFormerDecoder
width: 256
