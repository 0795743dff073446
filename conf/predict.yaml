defaults:
  - _hydra
  - _self_
  - refine: none

model: ???
input: ???
output: ???
masks: null
overlays: null
csv: null
regions: null
min_area: null  # null: 1
steps: null
threshold: null  # null: 0.5
flip: false
tile: null
bit_depth: null
backbone:
  weights: null
plugins: []
batch_size: 4
device: auto
speed: exact

hydra:
  help:
    header: |
      Write each image's foreground probability, or its class ids, as an 8-bit PNG of the image's size.

        python -m lowlevel_seg.predict model=RUN_OR_FILE input=FILE_OR_DIR output=DIR

      model             a run directory, a model file, a hub id or a .onnx file; or several: [A,B]
      input             an image, or a directory tree of images
      output            the directory for the predictions
      masks, overlays   optional directories for binary masks and for overlays on the images
      csv               an optional file for each image's foreground fraction and peak score, or its class fractions
      regions           an optional COCO .json file for each connected region's class, score, area, box and polygon
      min_area          omits regions of fewer pixels (default 1)
      threshold         for masks, overlays, csv and regions: a number (default 0.5), or best, which training selected
      flip              true averages with the prediction for the horizontally flipped image
      tile              runs on overlapping tiles of this size in pixels, for very large images
      bit_depth         of 16-bit image files that do not declare it, such as 12
      refine            sam refines high-entropy regions with SAM; a binary task's predictions are then 0 or 255
      steps             an optional directory for visualizations of the refinement steps
      backbone.weights  the path of the frozen backbone, if it has moved
      plugins           the modules whose classes the model file may name
      batch_size        default 4
      device            auto (default), cpu, cuda, cuda:1 or mps
      speed             exact (default): fp32. fast: bf16 where the device has it, and CUDA graphs
