early_stopping:
  _target_: lowlevel_seg.training.callbacks.ValidationEarlyStopping
  patience: 3  # Lightning's argument: the number of validations with no improvement
  min_delta: 0.0
  monitor: null  # null: the task's first metric, such as val/standard/iou
