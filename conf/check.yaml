defaults:
  - _hydra
  - _data
  - _self_
  - task: null
  - data: datasets

output: outputs/check-${task.name}

hydra:
  help:
    header: |
      Load a dataset as training would, and report its contents and its defects.

        python -m lowlevel_seg.check task=binary data_root=DIR

      task              binary or multiclass for your own data; camouflage, shadow, shadow_sbu, defocus, forgery or rain
      data              folder (default for binary and multiclass), datasets (the task's), synthetic or camvid
      data_root         the data directory (default: LOWLEVEL_SEG_DATA, else ./data). With data=folder: images/ and
                        masks/, or an export as COCO, LabelMe, YOLO, VOC, CVAT or Roboflow, or an IMDLBenCo list
      data.foreground   the labels of an export that a binary task learns, such as [crack,hole]
      data.extra_tests  your own test sets, as PATH or [NAME:PATH,NAME:PATH]
      output            the directory for check.json and the overlays (default: outputs/check-TASK)

      It also takes train's data.train, data.test, data.invert_masks, data.mask_orientation, task.classes, bit_depth,
      negatives and val_fraction.
