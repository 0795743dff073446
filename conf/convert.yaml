defaults:
  - _hydra
  - _self_
  - task: null
  - decoder: segformer  # the backbone files override this group; the checkpoint defines the decoder
  - backbone: mit_b4

task: ???
source: ???
output: ???
overrides: ${hydra:overrides.task}
size: ${task.size}
cue: null  # null: highpass
tau: null  # null: 0.25

hydra:
  help:
    header: |
      Convert a checkpoint of the EVP authors to a model file. The tuner's config is inferred from the checkpoint.

        python -m lowlevel_seg.convert task=defocus source=prompt_epoch_last.pth backbone.weights=mit_b4.pth output=defocus.safetensors

      task              camouflage, shadow, shadow_sbu, defocus or forgery
      source            a prompt_epoch_*.pth or a model_epoch_*.pth
      output            a .safetensors file
      backbone          default mit_b4
      backbone.weights  the frozen weights (default: the hub's, or those inside a model_epoch_*.pth)
      cue, tau          not stored in the checkpoint (default highpass and 0.25)
      size              default: the task's
