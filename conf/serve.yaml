defaults:
  - _hydra
  - _self_

model: ???
port: 7860
max_upload_mb: 25
max_megapixels: 50
min_area: 1
bit_depth: null
backbone:
  weights: null
plugins: []
device: auto
speed: exact

hydra:
  help:
    header: |
      Serve a page and an HTTP API for trying models, on 127.0.0.1 only. Needs the `serve` extra. Ctrl+C stops it.

        python -m lowlevel_seg.serve model=RUN_OR_FILE

      model             a run directory, a model file, a .onnx file or a hub id; or several: [A,B]
      port              default 7860; 0 takes any free port
      max_upload_mb     larger files are rejected (default 25)
      max_megapixels    larger images are rejected before they are decoded (default 50)
      min_area          regions of fewer pixels are omitted (default 1)
      bit_depth         of 16-bit image files that do not declare it, such as 12
      backbone.weights  the path of the frozen backbone, if it has moved
      device            auto (default), cpu, cuda, cuda:1 or mps
      speed             exact (default): fp32. fast: bf16 where the device has it, and CUDA graphs
