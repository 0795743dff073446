# The devices and the data loading. `train` and `evaluate` share these.
workers: null  # DataLoader processes for the uncached samples; null: one per core, up to 8
cache_gb: 4.0
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  enable_progress_bar: true
