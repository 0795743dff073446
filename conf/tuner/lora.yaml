_target_: lowlevel_seg.models.LoRA
rank: 4
scale: 1.0
