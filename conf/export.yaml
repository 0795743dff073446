defaults:
  - _hydra
  - _self_

model: ???
output: ???
format: onnx
precision: fp32
calibration: null
bit_depth: null
repository: null
signatures: false
backbone:
  weights: null
plugins: []

hydra:
  help:
    header: |
      Export a model as one ONNX file, after verifying it against PyTorch, or as a directory for `hf upload`.

        python -m lowlevel_seg.export model=RUN_OR_FILE output=model.onnx
        python -m lowlevel_seg.export model=RUN_OR_FILE format=hub output=DIR

      model             a run directory, a model file or a hub id
      output            a .onnx file, or for format=hub a directory
      format            onnx (default), or hub: the model file and a model card. Nothing is uploaded
      precision         fp32 (default), fp16 for GPU runtimes, or int8 for CPUs
      calibration       for int8, a directory of images on which its masks must agree with fp32's
      bit_depth         of those images, if they are 16-bit files that do not declare it
      repository        for hub, the OWNER/NAME that the card's examples use
      signatures        for hub, true keeps the training images' signatures, which reveal an 8x8 blur of each
      backbone.weights  the path of the frozen backbone, if it has moved
      plugins           the modules whose classes the model file may name
