"""Reads the Pascal VOC layout, which CVAT's "Segmentation mask" export and LabelMe's converter write too."""

import re
from collections.abc import Sequence
from pathlib import Path

from lowlevel_seg.data.annotations.base import VOID, AnnotatedImage, Color, Export, normalize_label
from lowlevel_seg.data.annotations.mask_files import LabelTable, create_mask_split
from lowlevel_seg.data.annotations.paths import PathResolver, find_split, normalize_file_name, validate_all_in_splits
from lowlevel_seg.data.annotations.regions import RegionAnnotation
from lowlevel_seg.data.annotations.text_files import read_lines
from lowlevel_seg.data.io.pairing import ImageFile, Pairing, list_files, list_image_files, pair_images_with_masks
from lowlevel_seg.data.io.void import VOID_COLOR
from lowlevel_seg.data.sources.directory import UNSPLIT
from lowlevel_seg.errors import InputError

MASK_DIRECTORY = "SegmentationClass"
_LABEL_MAP_LINE = re.compile(r"([^:]+):\s*(?:(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*)?(?::[^:]*:[^:]*)?")
_UNION_LIST = "trainval"


def read_voc(root: Path, mask_directory: Path) -> Export:
    """Index `JPEGImages/` and `mask_directory`, with the splits of `ImageSets/Segmentation/` if it has any."""
    resolver = PathResolver(root)
    image_directory = resolver.find_path(root, "JPEGImages") or resolver.find_path(root, "images")
    if image_directory is None:
        raise InputError(f"{root} has {MASK_DIRECTORY}/ but no JPEGImages/. Export the images too, or copy them there.")
    format_name = "Pascal VOC"
    table = None
    if label_map_path := resolver.find_path(root, "labelmap.txt"):
        format_name = "CVAT segmentation mask"
        table = _read_label_map(label_map_path)
    elif class_names_path := resolver.find_path(root, "class_names.txt"):
        table = _read_class_names(class_names_path)

    images = list_image_files(image_directory)
    masks = list_image_files(mask_directory)
    splits = {}
    for split, list_paths in _find_split_lists(resolver).items():
        pairing = pair_images_with_masks(_select_listed_images(images, list_paths, image_directory), masks)
        # CVAT may write no mask for an image with no shapes. An unpaired mask suggests a misnamed file instead.
        has_negatives = label_map_path and not pair_images_with_masks(images, masks).unpaired_masks
        unpaired_images = [] if has_negatives else pairing.unpaired_images
        splits[split] = create_mask_split(list_paths[0], Pairing(pairing.pairs, unpaired_images, []), table)
        if has_negatives:
            no_regions = RegionAnnotation(list_paths[0], [])
            splits[split].images.extend(AnnotatedImage(image.path, no_regions) for image in pairing.unpaired_images)
    if not splits:
        splits[UNSPLIT] = create_mask_split(image_directory, pair_images_with_masks(images, masks), table)
    return Export(format_name, splits, table.labels if table else {})


def _find_split_lists(resolver: PathResolver) -> dict[str, list[Path]]:
    directory = resolver.find_path(resolver.root, "ImageSets/Segmentation")
    files = list_files(directory, [".txt"]) if directory else []
    splits_by_path = {file.path: find_split([file.name]) for file in files}
    if "train" in splits_by_path.values():
        splits_by_path = {path: split for path, split in splits_by_path.items() if path.stem != _UNION_LIST}
    else:
        splits_by_path |= {path: "train" for path in splits_by_path if path.stem == _UNION_LIST}
    validate_all_in_splits(splits_by_path)
    paths_by_split: dict[str, list[Path]] = {}
    for path, split in splits_by_path.items():
        if read_lines(path):
            paths_by_split.setdefault(split, []).append(path)
    return paths_by_split


def _select_listed_images(images: Sequence[ImageFile], list_paths: list[Path], directory: Path) -> list[ImageFile]:
    image_names = {normalize_file_name(image.name) for image in images}
    listed_names = set()
    for path in list_paths:
        for line_number, line in read_lines(path).items():
            name = normalize_file_name(line.strip('"').replace("\\", "/"))
            if name not in image_names:
                raise InputError(
                    f"{path}, line {line_number}: {directory} has no image called {line}. "
                    "Add it, or correct the line: a name has no extension."
                )
            listed_names.add(name)
    return [image for image in images if normalize_file_name(image.name) in listed_names]


def _read_label_map(path: Path) -> LabelTable:
    """Read CVAT's `label:R,G,B:parts:actions` lines. The index of a line is its label's value in a gray mask."""
    labels_by_value: dict[int, str] = {}
    labels_by_color: dict[Color, str] = {}
    for line_number, line in read_lines(path).items():
        if line.startswith("#"):
            continue
        match = _LABEL_MAP_LINE.fullmatch(line)
        if not match or any(int(channel or 0) > 255 for channel in match.groups()[1:]):
            raise InputError(f"{path}, line {line_number} is {line!r}, expected label:R,G,B:: with values to 255.")
        value = len(labels_by_value)
        color = (int(match[2]), int(match[3]), int(match[4])) if match[2] else _compute_voc_color(value)
        label = VOID if color == VOID_COLOR else normalize_label(match[1])
        if labels_by_color.setdefault(color, label) != label:
            raise InputError(
                f"{path}, line {line_number}: {label} has the color of {labels_by_color[color]}, so masks cannot "
                "distinguish them. Give each label its own color, and export again."
            )
        labels_by_value[value] = label
    return _create_table(path, labels_by_value, labels_by_color)


def _read_class_names(path: Path) -> LabelTable:
    """Read one name per line. LabelMe gives its `__ignore__` line no value."""
    names = [label for label in map(normalize_label, read_lines(path).values()) if label != VOID]
    labels_by_color = {_compute_voc_color(value): name for value, name in enumerate(names)}
    return _create_table(path, dict(enumerate(names)), labels_by_color)


def _create_table(path: Path, labels_by_value: dict[int, str], labels_by_color: dict[Color, str]) -> LabelTable:
    if not labels_by_value:
        raise InputError(f"{path} lists no labels. Export it again.")
    return LabelTable(path, labels_by_value, labels_by_color)


def _compute_voc_color(value: int) -> Color:
    """Return an entry of the VOC palette, which distributes the bits of `value` over the channels' high bits."""
    red, green, blue = (sum((value >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for channel in range(3))
    return red, green, blue
