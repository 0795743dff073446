_target_: lowlevel_seg.models.FullTuning
