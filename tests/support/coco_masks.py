"""Rasterizes a COCO file with pycocotools."""

import warnings

import numpy as np
from pycocotools.coco import COCO


def read_coco_masks(path):
    """Return a bool mask (H, W) by `file_name` and category name."""
    coco = COCO(path)
    masks_by_file = {}
    for image in coco.imgs.values():
        shape = (image["height"], image["width"])
        masks = {category["name"]: np.zeros(shape, bool) for category in coco.cats.values()}
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # from its use of NumPy 2
            for annotation in coco.imgToAnns[image["id"]]:
                masks[coco.cats[annotation["category_id"]]["name"]] |= coco.annToMask(annotation).astype(bool)
        masks_by_file[image["file_name"]] = masks
    return masks_by_file
