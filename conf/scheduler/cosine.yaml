_target_: torch.optim.lr_scheduler.CosineAnnealingLR
T_max: ${epochs}
eta_min: 1.0e-6
