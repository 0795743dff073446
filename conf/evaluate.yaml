defaults:
  - _hydra
  - _device
  - _self_
  - data: _as_trained
  - refine: none

model: ???
backbone:
  weights: null
plugins: []
data_root: null
bit_depth: null
metrics: null
output: null
batch_size: 4
limit: null
ablation: false
negatives: null
perturbations: []
threshold: null

hydra:
  help:
    header: |
      Score a trained model under both protocols, excluding any image that it was trained on.

        python -m lowlevel_seg.evaluate model=RUN_OR_FILE data_root=DIR

      model             a run directory, a model file or a hub id
      data_root         the data directory (default: LOWLEVEL_SEG_DATA, else ./data)
      data.extra_tests  your own test sets, as PATH or [NAME:PATH,NAME:PATH]
      data              datasets, folder or synthetic (default: as the model was trained)
      data.invert_masks with data=folder (default: as the model was trained)
      data.test         the datasets to score on, such as [cuhk,dut] (default: the task's)
      bit_depth         of 16-bit image files that do not declare it, such as 12
      metrics           such as [f_beta,s_measure] (default: the task's)
      threshold         of the standard protocol's thresholded metrics: a number, or best for the model's own
      negatives         a directory of images with no foreground; adds the image-level detection metrics
      perturbations     any of [jpeg,blur,noise,resize]; scores each of their levels
      output            the directory for result.json, per-image scores and visualizations
      limit             scores only this many evenly spaced images of each dataset
      refine            sam refines high-entropy regions with SAM; sam_paper uses the rain paper's parameters
      ablation          true scores the four rows of that paper's ablation
      backbone.weights  the path of the frozen backbone, if it has moved
      plugins           the modules whose classes the model file may name

      Add --cfg job to print the full config.
