# Disables Hydra's output files and logging: each command writes its own.
defaults:
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${oc.select:runs,outputs}
    subdir: .
