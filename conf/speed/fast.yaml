# @package _global_
# bf16 where the device has it, and a fused optimizer. On CUDA, also a graph for each step, and the data on the device.
speed: fast
optimizer:
  fused: null  # null: where the optimizer supports it, and gradients are not clipped
