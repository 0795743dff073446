_target_: torch.optim.AdamW
lr: ${lr}
weight_decay: 0.01
