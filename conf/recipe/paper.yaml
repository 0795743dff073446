# @package _global_
# The hyperparameters of each task's paper. They do not depend on the backbone or the tuner.
lr: ${task.paper.lr}
epochs: ${task.paper.epochs}
loss: ${task.paper.loss}
batch_size: ${oc.select:task.paper.batch_size,4}
flip: true
crop: 1.0
jitter: 0.0
