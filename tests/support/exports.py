"""Writes scenes of labeled rectangles in each export format, and reads datasets back as training does."""

import json
import zlib
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from PIL import Image
from pycocotools import mask as coco_mask

from lowlevel_seg.config.schema import CheckConfig
from lowlevel_seg.data.discovery import find_splits, resolve_task_config
from tests.support.images import generate_image, save_image

WIDTH, HEIGHT = 96, 64
#: In sorted order after the background, which is LabelMe's.
LABELS = ("background", "crack", "fêlure profonde")
COLORS = ((0, 0, 0), (250, 50, 83), (10, 200, 30))


class Box(NamedTuple):
    """A rectangle with an index into `LABELS`. `right` and `bottom` are exclusive."""

    class_id: int
    left: int
    top: int
    right: int
    bottom: int

    def list_corners(self, inset=0):
        right, bottom = self.right - inset, self.bottom - inset
        return [[self.left, self.top], [right, self.top], [right, bottom], [self.left, bottom]]


#: The boxes of each image, by split and name.
SCENES = {
    "train": {"a": [Box(1, 4, 6, 30, 40), Box(2, 50, 10, 90, 30)], "café 1": [Box(2, 8, 8, 40, 60)], "empty": []},
    "test": {"b": [Box(1, 40, 30, 70, 50), Box(2, 2, 2, 20, 20)]},
}


def draw_boxes(boxes):
    """Return the expected class ids (HEIGHT, WIDTH)."""
    ids = np.zeros((HEIGHT, WIDTH), np.uint8)
    for box in boxes:
        ids[box.top : box.bottom, box.left : box.right] = box.class_id
    return ids


def write_text(path, text):
    """Write UTF-8, creating the directories of `path`."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, "utf-8")


def write_json(path, document):
    """Write indented JSON with unescaped non-ASCII characters."""
    write_text(path, json.dumps(document, indent=1, ensure_ascii=False))


def edit_json(path, edit):
    """Call `edit` on a file's parsed content, and write the result back."""
    document = json.loads(Path(path).read_text("utf-8"))
    edit(document)
    write_json(path, document)


def write_image(path):
    """Write an image that is seeded by its stem."""
    save_image(generate_image(zlib.crc32(Path(path).stem.encode())), path)


def encode_compressed_rle(mask):
    """Encode a bool mask (H, W) with pycocotools."""
    rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def encode_list_rle(mask):
    """Encode a bool mask (H, W) as column-major run lengths that start with zeros."""
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    return {"size": list(mask.shape), "counts": np.diff([0, *changes, mask.size]).tolist()}


def create_coco_document(images, encode_rle=None):
    """Return the COCO document of boxes by image name, with polygons unless `encode_rle` is given."""
    categories = [{"id": 10 * class_id, "name": name} for class_id, name in enumerate(LABELS) if class_id]
    document = {"images": [], "categories": categories, "annotations": []}
    for image_id, (name, boxes) in enumerate(images.items()):
        document["images"].append({"id": image_id, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT})
        for box in boxes:
            polygons = [np.ravel(box.list_corners()).tolist()]
            segmentation = encode_rle(draw_boxes([box]) > 0) if encode_rle else polygons
            annotation = {"image_id": image_id, "category_id": 10 * box.class_id, "segmentation": segmentation}
            document["annotations"].append(annotation | {"iscrowd": int(bool(encode_rle))})
    return document


def _write_cvat_coco(root, split, images, encode_rle):
    write_json(f"{root}/annotations/instances_{split.title()}.json", create_coco_document(images, encode_rle))
    for name in images:
        write_image(f"{root}/images/{split.title()}/{name}.jpg")


def _write_roboflow_coco(root, split, images):
    document = create_coco_document(images)
    children = [category | {"supercategory": "objects"} for category in document["categories"]]
    document["categories"] = [{"id": 0, "name": "objects", "supercategory": "none"}, *children]
    write_json(f"{root}/{split}/_annotations.coco.json", document)
    for name in images:
        write_image(f"{root}/{split}/{name}.jpg")


def _write_labelme(root, split, images):
    for name, boxes in images.items():
        shapes = [
            {"label": LABELS[box.class_id], "points": box.list_corners(inset=1), "shape_type": "polygon"}
            for box in boxes
        ]
        document = {"shapes": shapes, "imagePath": f"..\\jpg\\{name}.jpg", "imageWidth": WIDTH, "imageHeight": HEIGHT}
        write_json(f"{root}/{split}/json/{name}.json", document)
        write_image(f"{root}/{split}/jpg/{name}.jpg")


def _write_yolo(root, split, images):
    for name, boxes in images.items():
        lines = []
        for box in boxes:
            coordinates = np.divide(box.list_corners(), (WIDTH, HEIGHT)).ravel()
            lines.append(" ".join([str(box.class_id - 1), *(f"{value:.6f}" for value in coordinates)]) + "\n")
        write_text(f"{root}/{split}/labels/{name}.txt", "".join(lines))
        write_image(f"{root}/{split}/images/{name}.jpg")
    entries = {path.parent.name: f"../{path.parent.name}/images" for path in Path(root).glob("*/images")}
    write_text(f"{root}/data.yaml", yaml.safe_dump({**entries, "names": list(LABELS[1:])}, allow_unicode=True))


def _write_voc_images(root, split, images):
    write_text(f"{root}/ImageSets/Segmentation/{split}.txt", "".join(f"{name}\n" for name in images))
    for name in images:
        write_image(f"{root}/JPEGImages/{name}.jpg")


def _write_cvat_masks(root, split, images):
    _write_voc_images(root, split, images)
    lines = [f"{label}:{red},{green},{blue}::\n" for label, (red, green, blue) in zip(LABELS, COLORS, strict=True)]
    write_text(f"{root}/labelmap.txt", "".join(["# label:color_rgb:parts:actions\n", *lines]))
    for name, boxes in images.items():
        save_image(Image.fromarray(np.uint8(COLORS)[draw_boxes(boxes)]), f"{root}/SegmentationClass/{name}.png")


def _write_voc(root, split, images):
    _write_voc_images(root, split, images)
    write_text(f"{root}/class_names.txt", "\n".join(["_background_", *LABELS[1:]]))
    for name, boxes in images.items():
        mask = Image.fromarray(draw_boxes(boxes))
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        save_image(mask, f"{root}/SegmentationClass/{name}.png")


def _write_roboflow_masks(root, split, images):
    rows = [f"{value}, {label}" for value, label in enumerate(LABELS)]
    write_text(f"{root}/{split}/_classes.csv", "\n".join(["Pixel Value, Class", *rows]))
    for name, boxes in images.items():
        write_image(f"{root}/{split}/{name}.jpg")
        save_image(Image.fromarray(draw_boxes(boxes)), f"{root}/{split}/{name}_mask.png")


WRITERS = {
    "coco_polygons": _write_roboflow_coco,
    "coco_compressed_rle": partial(_write_cvat_coco, encode_rle=encode_compressed_rle),
    "coco_list_rle": partial(_write_cvat_coco, encode_rle=encode_list_rle),
    "labelme": _write_labelme,
    "yolo": _write_yolo,
    "cvat_masks": _write_cvat_masks,
    "voc": _write_voc,
    "roboflow_masks": _write_roboflow_masks,
}


def write_export(format_name, root="export", scenes=SCENES):
    """Write `scenes` in one of `WRITERS`, and return `root`."""
    for split, images in scenes.items():
        WRITERS[format_name](root, split, images)
    return Path(root)


def create_config(root="export", multiclass=False, names=None, **data_keys):
    """Return a resolved config for `root`, without Hydra, which is slow."""
    task = {"name": "custom", "size": 64, "metrics": ["iou"], "stretch": False, "train_sets": [], "test_sets": []}
    classes = {"names": names, "colours": None, "ignore": 255}
    task |= {"subject": "scene", "classes": classes} if multiclass else {"subject": "object"}
    data = {"kind": "folder", "invert_masks": None, "test_fraction": None, **data_keys}
    options = {"size": 64, "negatives": None, "val_fraction": 0, "split_seed": 0, "test": True, "output": "unused"}
    config = CheckConfig(data_root=root, task=task, data=data, **options)
    return config.model_copy(update={"task": resolve_task_config(config)})


def read_targets(root="export", **options):
    """Return the uint8 training target of every sample in `root`, by name."""
    splits = find_splits(create_config(root, **options))
    samples = [sample for _, sample_set in splits for sample in sample_set.samples]
    return {sample.name: sample.read_mask().training_target.astype(np.uint8) for sample in samples}
