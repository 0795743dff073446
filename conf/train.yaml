defaults:
  - _hydra
  - _data
  - _device
  - _self_
  - task: null
  - data: datasets
  - decoder: segformer
  - tuner: evp
  - backbone: mit_b4
  - semi: none
  - optimizer: adamw
  - scheduler: cosine
  - recipe: paper
  - speed: exact
  - callbacks: null

label: ${hydra:runtime.choices.task}-${hydra:runtime.choices.backbone}-${hydra:runtime.choices.tuner}
overrides: ${hydra:overrides.task}
name: null  # of the experiment, in reports
init: null
plugins: []  # the modules whose classes the init model may name
r: null  # set by the tuners that have one
backbone_lr: null  # with tuner=full; null: lr
seed: 0
runs: outputs
run_dir: null  # null: a directory in `runs`, named by a hash of the config and the data
activation_checkpointing: false
compile: null  # a CUDA graph for each step; null: determined by `speed`
data_on_device: null  # null: true on CUDA if the data fits in memory
logger: offline
group: null  # of wandb runs; a sweep sets it to its name
trainer:
  precision: null  # null: determined by `speed`
  accumulate_grad_batches: 1
  gradient_clip_val: null
  limit_train_batches: null

hydra:
  help:
    header: |
      Train a model, test it, and write a run directory. The same command resumes an unfinished run.

        python -m lowlevel_seg.train task=camouflage tuner=evp r=4

      task              camouflage, shadow, shadow_sbu, defocus, forgery or rain; for your own, binary or multiclass
      recipe            paper, or strong: DINOv2-S with LoRA on crops (the default of binary and multiclass)
      tuner             evp (default), evpv2, vpt, adaptformer, lora, decoder, full, or module.Class
      r                 the reduction factor of evp (4) and evpv2 (16)
      backbone          mit_b0 to mit_b5 (default mit_b4), swin_t, swin_b, sam2_t to sam2_l, vit_b, dinov2_s to dinov2_l,
                        dinov3_s to dinov3_l, sam_b, resnet18 to resnet101, or timm with backbone.architecture=NAME
      backbone.weights  a hub id, perhaps with @REVISION, or a local file
      decoder           segformer, segformer_256, setr, light, deeplab or module.Class (default: the backbone's)
      init              a run directory, model file or hub id to fine-tune, in place of the five keys above
      plugins           the modules whose classes the init model may name
      data              datasets (default: the task's), folder, synthetic or camvid
      data_root         the data's directory (default: LOWLEVEL_SEG_DATA, else ./data)
      data.foreground   the labels of an export that a binary task learns, such as [crack,hole]
      data.extra_tests  your own test sets, as PATH or [NAME:PATH,NAME:PATH]
      negatives         a directory of images with no foreground, to train on too
      val_fraction      the fraction of the training data that selects the best epoch and threshold (default 0)
      test              false skips the test sets
      size, lr, epochs  default: the recipe's for the task
      loss              bce, balanced_bce, bce_iou, bce_iou_mae or module.function (default: the recipe's)
      crop              the fraction of the height and width in a training sample (paper: 1, strong: 0.5)
      jitter            the maximum random change of scale and color (paper: 0, strong: 0.3)
      batch_size, seed  default 4 and 0
      scheduler         cosine, polynomial or warmup_cosine (default: the recipe's)
      callbacks         early_stopping, or your own from --config-dir
      +trainer.KEY      Lightning's profiler, fast_dev_run, strategy, max_time and others
      name              the experiment's name in reports
      run_dir           default: a directory in outputs/, named after the config and the data
      speed             exact (default): fp32. fast: bf16 where the device has it, and CUDA graphs
      logger            offline (default) or online for wandb, tensorboard, or none

      For task=multiclass and task=rain, size is that of the sliding window, and loss is cross_entropy or ohem:

      task.classes      .names (a list, or their number), .colours and .ignore
      unlabelled        a directory of images with no masks
      labelled_fraction the fraction of the training masks that is used
      semi              u2pl (the default of task=rain), or none for supervised training

      Add --cfg job --resolve to print the full config, or -m to sweep: -m task=shadow,forgery r=4,16 seed=0,1,2

      sweep             the paper's tables: main, table6 to table10, tableB11, tableB12, or paper for all
      dry_run           true lists the jobs
      parallel          concurrent jobs on each GPU, or on the CPU (default 1)
      hydra/launcher    submitit_slurm sends the jobs to SLURM
