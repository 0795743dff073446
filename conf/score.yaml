defaults:
  - _hydra
  - _self_
  - task: null

task: ???
predictions: ???
names: null
masks: null
invert_masks: false
dataset: null
negatives: null
threshold: null
data_root: null
bit_depth: null
metrics: ${task.metrics}
size: ${task.size}
output: null
resamples: 2000
seed: 0
workers: null

hydra:
  help:
    header: |
      Score saved predictions from any method under both protocols, with bootstrap intervals.

        python -m lowlevel_seg.score task=shadow predictions=DIR masks=DIR output=scores.json

      task              camouflage, shadow, shadow_sbu, defocus or forgery
      predictions       a directory of grayscale images or .npy files, or several methods: [DIR,DIR]
      names             of the methods, such as [A,B] (default: the directory names); report joins equal names
      masks             a directory of masks; invert_masks=true if their foreground is black
      dataset           in place of masks, a published test set below data_root, such as cuhk
      negatives         each method's predictions for images with no foreground; adds image-level detection metrics
      threshold         of the standard protocol's thresholded metrics, such as 0.6
      output            a .json file; per-image scores, curves and the worst images are written next to it
      metrics           such as [f_beta,s_measure] (default: the task's)
      size              the resolution at which the paper protocol scores (default: the task's)
      bit_depth         of 16-bit predictions that do not declare it, such as 12
      resamples, seed   of the bootstrap (default 2000 and 0)
      workers           processes (default: one per core)
