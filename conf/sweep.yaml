# The keys of `train -m` that configure the sweep. Every other override is passed to the jobs.
defaults:
  - _hydra
  - _self_

sweep: []
dry_run: false
parallel: 1  # concurrent jobs on each GPU, or on the CPU
runs: outputs
