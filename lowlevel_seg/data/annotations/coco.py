"""Reads COCO JSON, in the layouts of COCO itself, CVAT, Roboflow and `predict regions=`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor
from pydantic import Field, PositiveInt

from lowlevel_seg.data.annotations.base import BACKGROUND, AnnotatedImage, Color, Export, ExportSplit, normalize_label
from lowlevel_seg.data.annotations.paths import PathResolver, find_split, list_subdirectories, validate_all_in_splits
from lowlevel_seg.data.annotations.regions import Region, RegionAnnotation, RunLengths, create_boxes_only_error
from lowlevel_seg.data.annotations.text_files import Record, validate_record
from lowlevel_seg.data.sources.directory import UNSPLIT
from lowlevel_seg.errors import InputError, format_truncated_list

_ANNOTATION_DIRECTORY = "annotations"
#: The files for other tasks that COCO and CVAT put beside `instances_SUBSET.json`.
_OTHER_TASK_PREFIXES = ("captions_", "person_keypoints_", "image_info_", "labels_", "panoptic_", "stuff_")


class _Image(Record):
    id: str
    file_name: str
    width: PositiveInt
    height: PositiveInt


class _Category(Record):
    id: str
    name: str = Field(min_length=1)
    supercategory: str | None = None
    color: Any = None


class _Rle(Record):
    size: tuple[PositiveInt, PositiveInt]  # (height, width)
    counts: list[int] | str


class _Annotation(Record):
    image_id: str
    category_id: str
    segmentation: list[list[float]] | _Rle | None = None  # `iscrowd` is not read: CVAT sets it on every RLE.


class _Document(Record):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def is_coco_document(document: Any) -> bool:
    """Return whether parsed JSON is meant to be COCO."""
    return isinstance(document, dict) and len({"images", "annotations", "categories"} & document.keys()) >= 2


def get_coco_root(path: Path) -> Path:
    """Return the directory of the dataset to which one COCO file belongs."""
    directory = path.absolute().parent
    return directory.parent if directory.name.lower() == _ANNOTATION_DIRECTORY else path.parent


def read_coco(root: Path, documents: Mapping[Path, Any], has_splits: bool = True) -> Export:
    """Index the parsed COCO files in `documents`. With `has_splits`, a file's name or directory gives its split."""
    paths = [path for path in documents if not path.name.startswith(_OTHER_TASK_PREFIXES)] or list(documents)
    splits_by_path = {path: _find_file_split(path, root) if has_splits else UNSPLIT for path in paths}
    validate_all_in_splits(splits_by_path)
    resolver = PathResolver(root)
    labels: dict[str, Color | None] = {BACKGROUND: (0, 0, 0)}
    used_labels = set()
    splits: dict[str, ExportSplit] = {}
    for path, split in splits_by_path.items():
        document = validate_record(_Document, documents[path], path)
        if document.annotations and not any(annotation.segmentation for annotation in document.annotations):
            raise create_boxes_only_error(path)
        regions_by_image = _group_regions(document, path)
        used_labels |= {region.label for regions in regions_by_image.values() for region in regions}
        for category in _list_class_categories(document):
            labels.setdefault(normalize_label(category.name), _parse_color(category.color))
        if document.images:
            directory = _find_image_directory(path, document.images[0].file_name, resolver)
            images = splits.setdefault(split, ExportSplit(path)).images
            for image in document.images:
                annotation = RegionAnnotation(path, regions_by_image[image.id], (image.width, image.height))
                images.append(AnnotatedImage(resolver.resolve_path(directory, image.file_name, path), annotation))
    return Export("COCO JSON", splits, labels, frozenset(used_labels))


def _find_file_split(path: Path, root: Path) -> str:
    return find_split([*path.parent.relative_to(root).parts, *reversed(re.split(r"[_.\- ]", path.stem))])


def _group_regions(document: _Document, path: Path) -> dict[str, list[Region]]:
    """Return the regions of each image, by its id."""
    regions_by_image: dict[str, list[Region]] = {image_id: [] for image_id in _list_ids(document.images, path)}
    names = [normalize_label(category.name) for category in document.categories]
    labels_by_id = dict(zip(_list_ids(document.categories, path), names, strict=True))
    for index, annotation in enumerate(document.annotations):
        if annotation.image_id not in regions_by_image or annotation.category_id not in labels_by_id:
            raise InputError(
                f"{path}: annotations.{index} has image_id={annotation.image_id} and "
                f"category_id={annotation.category_id}, expected ids that images and categories list. Correct it."
            )
        regions_by_image[annotation.image_id].append(
            _create_region(labels_by_id[annotation.category_id], annotation.segmentation, path, index)
        )
    return regions_by_image


def _list_ids(records: Sequence[_Image | _Category], path: Path) -> list[str]:
    ids: dict[str, None] = {}
    for record in records:
        if record.id in ids:
            raise InputError(f"{path} gives the id {record.id} to two images or two categories. Make the ids unique.")
        ids[record.id] = None
    return list(ids)


def _create_region(label: str, segmentation: list[list[float]] | _Rle | None, path: Path, index: int) -> Region:
    if isinstance(segmentation, _Rle):
        height, width = segmentation.size
        return Region(label, RunLengths((width, height), segmentation.counts))
    polygons = [np.array(polygon) for polygon in segmentation or () if polygon]
    if any(len(polygon) % 2 for polygon in polygons):
        raise InputError(f"{path}: annotations.{index} has an odd number of coordinates, expected x, y pairs.")
    return Region(label, polygons or None)


def _list_class_categories(document: _Document) -> list[_Category]:
    """List the categories without Roboflow's unused parent, whose name may repeat that of a class."""
    used_ids = {annotation.category_id for annotation in document.annotations}
    parent_names = {category.supercategory for category in document.categories}
    return [
        category
        for category in document.categories
        if category.id in used_ids or not (category.supercategory == "none" and category.name in parent_names)
    ]


def _parse_color(value: Any) -> Color | None:
    """Parse the optional `color` that some tools add, as [r, g, b] or "#rrggbb"."""
    if isinstance(value, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", value):
        value = list(ImageColor.getrgb(value))
    if isinstance(value, list) and len(value) == 3 and all(channel in range(256) for channel in value):
        return int(value[0]), int(value[1]), int(value[2])
    return None


def _find_image_directory(path: Path, file_name: str, resolver: PathResolver) -> Path:
    """Return the directory that the `file_name` values of the COCO file at `path` are relative to."""
    subset = path.stem.removeprefix("instances_")
    parents = list(dict.fromkeys([path.parent, get_coco_root(path), resolver.root]))
    for parent in parents:
        for name in (f"images/{subset}", subset, ".", "images"):
            directory = resolver.find_path(parent, name)
            if directory and directory.is_dir() and resolver.find_path(directory, file_name):
                return directory
    # An image directory of any other name, such as the input of `predict`.
    subdirectories = [directory for parent in parents for directory in list_subdirectories(parent)]
    matches = [directory for directory in subdirectories if resolver.find_path(directory, file_name)]
    if len({resolver.find_path(directory, file_name) for directory in matches}) > 1:
        raise InputError(
            f"{path} names {file_name}, which is in several directories: {format_truncated_list(matches, 3)}. "
            "Rename the one with the images to images/."
        )
    return matches[0] if matches else path.parent
