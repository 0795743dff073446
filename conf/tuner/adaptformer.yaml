_target_: lowlevel_seg.models.AdaptFormer
width: null  # null: 2 on a pyramid, 4 on a plain ViT
scale: 0.1
dropout: 0.1
