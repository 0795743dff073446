# @package _global_
# For the binary tasks, chosen on a validation split of CUHK. See docs/results.md.
defaults:
  - override /backbone: dinov2_s
  - override /tuner: lora
  - override /scheduler: polynomial

size: 448
crop: 0.5
jitter: 0.3
lr: 2.0e-3
epochs: 16
loss: ${oc.select:task.strong.loss,bce_iou_mae}
batch_size: 4
flip: true
