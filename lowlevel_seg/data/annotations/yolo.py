"""Reads YOLO segmentation: a YAML file that lists the splits and names, and a text file of polygons per image."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lowlevel_seg.data.annotations.base import BACKGROUND, AnnotatedImage, Export, ExportSplit, normalize_label
from lowlevel_seg.data.annotations.paths import PathResolver, find_split, normalize_file_name
from lowlevel_seg.data.annotations.regions import Region, RegionAnnotation, create_boxes_only_error
from lowlevel_seg.data.annotations.text_files import Record, read_lines, validate_record
from lowlevel_seg.data.io.pairing import ImageFile, list_files, list_image_files
from lowlevel_seg.data.samples import MISSING_MASK, UNPAIRED_MASKS, VALIDATION
from lowlevel_seg.data.sources.directory import UNSPLIT
from lowlevel_seg.errors import InputError

CLASS_LIST = "classes.txt"
_BOX_VALUE_COUNT = 4
_MIN_POLYGON_VALUE_COUNT = 6
_MAX_OVERHANG = 0.5  # as a fraction of the image size; a coordinate in pixels exceeds it
_YAML_NULLS = ("", "null", "~")


class _Document(Record):
    names: dict[int, str] | list[str]
    path: str = ""
    train: str | list[str] = ""
    validation: str | list[str] = ""
    test: str | list[str] = ""


def is_yolo_document(document: Any) -> bool:
    """Return whether parsed YAML is meant to describe a YOLO dataset."""
    if not isinstance(document, dict):
        return False
    return "names" in document or ("train" in document and "val" in document)


def read_yolo(path: Path, document: Mapping[str, Any]) -> Export:
    """Index the dataset that the parsed YAML file at `path` describes."""
    split_entries = {find_split([key]): value for key, value in document.items() if find_split([key]) != UNSPLIT}
    config = validate_record(_Document, {**document, **split_entries}, path)
    resolver = PathResolver(path.parent)
    # `path` is usually that of the machine that wrote the file.
    base_directory = resolver.find_path(path.parent, config.path) or path.parent
    sources_by_split: dict[str, list[Path]] = {}
    for split in ("train", VALIDATION, "test"):
        entries = getattr(config, split)
        sources = []
        for entry in [entries] if isinstance(entries, str) else entries:
            # Roboflow writes `../train/images` for `train/images`, and lists splits that it did not export.
            source = resolver.find_path(base_directory, entry.removeprefix("../"))
            is_omitted = entry in _YAML_NULLS or (source is None and split != "train" and "roboflow" in document)
            if not is_omitted:
                sources.append(source or resolver.resolve_path(base_directory, entry, path))
        if sources and sources not in sources_by_split.values():  # Ultralytics requires `val`, so it may repeat `train`
            sources_by_split[split] = sources
    names = config.names if isinstance(config.names, dict) else dict(enumerate(config.names))
    return _read_splits(sources_by_split, names, resolver)


def read_yolo_without_yaml(root: Path) -> Export:
    """Index `images/`, `labels/` and `classes.txt`, as Label Studio writes them."""
    names = dict(enumerate(read_lines(root / CLASS_LIST).values()))
    return _read_splits({UNSPLIT: [root / "images"]}, names, PathResolver(root))


def _read_splits(
    sources_by_split: Mapping[str, list[Path]], names: Mapping[int, str], resolver: PathResolver
) -> Export:
    labels_by_id = {class_id: normalize_label(names[class_id]) for class_id in sorted(names)}
    pairs_by_split = {split: _pair_images(sources, resolver) for split, sources in sources_by_split.items()}
    paired_paths = {label_path for pairs in pairs_by_split.values() for _, label_path in pairs}
    known_paths = paired_paths.union(*sources_by_split.values())
    unpaired_paths_by_split = {
        split: [path for path in _list_label_files(sources, resolver) if path not in known_paths]
        for split, sources in sources_by_split.items()
    }
    # YOLO's negatives have no label file. An unpaired label file suggests a misnamed or misplaced one instead.
    has_negatives = not any(unpaired_paths_by_split.values())
    splits = {}
    annotations = []
    for split, pairs in pairs_by_split.items():
        images = []
        missing_paths = []
        for image_path, label_path in pairs:
            if label_path is None and not has_negatives:
                missing_paths.append(image_path)
                continue
            regions = _read_regions(label_path, labels_by_id) if label_path else []
            path = label_path or _get_label_path(image_path, resolver.root)
            annotations.append(RegionAnnotation(path, regions, is_normalized=True))
            images.append(AnnotatedImage(image_path, annotations[-1]))
        paths_by_reason = {MISSING_MASK: missing_paths, UNPAIRED_MASKS: unpaired_paths_by_split[split]}
        excluded_files = {reason: paths for reason, paths in paths_by_reason.items() if paths}
        splits[split] = ExportSplit(sources_by_split[split][0], images, excluded_files)
    regions = [region for annotation in annotations for region in annotation.regions]
    if regions and all(region.geometry is None for region in regions):
        raise create_boxes_only_error(next(annotation.path for annotation in annotations if annotation.regions))
    labels = dict.fromkeys([BACKGROUND, *labels_by_id.values()])
    return Export("YOLO segmentation", splits, labels, frozenset(region.label for region in regions))


def _pair_images(sources: list[Path], resolver: PathResolver) -> list[tuple[Path, Path | None]]:
    """List each image of one split with its label file, or with None."""
    pairs = []
    for image_path in (path for source in sources for path in _list_images(source, resolver)):
        reference = _get_label_path(image_path, resolver.root).relative_to(resolver.root).as_posix()
        pairs.append((image_path, resolver.find_path(resolver.root, reference)))
    if not any(label_path for _, label_path in pairs):
        raise InputError(
            f"No image of {sources[0]} has a label file. YOLO expects labels/a.txt for images/a.jpg. "
            "Add the labels, or remove that split from the YAML file."
        )
    return pairs


def _list_images(source: Path, resolver: PathResolver) -> list[Path]:
    """List the images in a directory, or those that a text file names."""
    if source.is_dir():
        return [image.path for image in list_image_files(source)]
    paths = []
    for line in read_lines(source).values():
        path = resolver.find_path(source.parent, line)
        path = path or resolver.find_path(source.parent, line.removeprefix("data/"))  # CVAT adds this prefix.
        paths.append(path or resolver.resolve_path(source.parent, line, source))
    return paths


def _get_label_path(image_path: Path, root: Path) -> Path:
    return _get_label_directory(image_path.parent, root) / f"{image_path.stem}.txt"


def _get_label_directory(image_directory: Path, root: Path) -> Path:
    """Replace the last `images` below `root` with `labels`. Without one, the labels are beside the images."""
    parts = list(image_directory.relative_to(root).parts)
    indices = [index for index, part in enumerate(parts) if part.lower() == "images"]
    if indices:
        parts[indices[-1]] = "labels"
    return root.joinpath(*parts)


def _list_label_files(sources: list[Path], resolver: PathResolver) -> list[Path]:
    """List the label files of directory sources, and for a list of images those that belong to no image on disk."""
    paths = []
    for source in sources:
        if source.is_dir():
            paths += [file.path for file in _list_directory_labels(source, resolver)]
            continue
        for directory in dict.fromkeys(path.parent for path in _list_images(source, resolver)):
            image_names = {normalize_file_name(image.name) for image in list_image_files(directory)}
            files = _list_directory_labels(directory, resolver)
            paths += [file.path for file in files if normalize_file_name(file.name) not in image_names]
    return list(dict.fromkeys(paths))


def _list_directory_labels(image_directory: Path, resolver: PathResolver) -> list[ImageFile]:
    reference = _get_label_directory(image_directory, resolver.root).relative_to(resolver.root).as_posix()
    directory = resolver.find_path(resolver.root, reference)
    files = list_files(directory, [".txt"]) if directory and directory.is_dir() else []
    return [file for file in files if file.path.name != CLASS_LIST]


def _read_regions(path: Path, labels_by_id: Mapping[int, str]) -> list[Region]:
    return [
        _parse_region(line, labels_by_id, f"{path}, line {line_number}")
        for line_number, line in read_lines(path).items()
    ]


def _parse_region(line: str, labels_by_id: Mapping[int, str], location: str) -> Region:
    try:
        values = np.array(line.split(), np.float64)
    except ValueError as error:
        raise InputError(f"{location}: {error}. Write numbers with a decimal point, separated by spaces.") from None
    class_id, coordinates = values[0], values[1:]
    if class_id not in labels_by_id:
        raise InputError(f"{location}: class {class_id:g} has no name. Correct it, or add it to the class names.")
    label = labels_by_id[int(class_id)]
    if len(coordinates) == _BOX_VALUE_COUNT:
        return Region(label, None)
    if len(coordinates) < _MIN_POLYGON_VALUE_COUNT or len(coordinates) % 2:
        raise InputError(
            f"{location} has {len(coordinates)} coordinates, expected x and y of at least 3 points. "
            "Export YOLO segmentation, without confidences or keypoints."
        )
    if not -_MAX_OVERHANG <= coordinates.min() <= coordinates.max() <= 1 + _MAX_OVERHANG:
        raise InputError(
            f"{location} has coordinates from {coordinates.min():g} to {coordinates.max():g}, expected 0 to 1. "
            "Divide them by the image's width and height."
        )
    return Region(label, [coordinates])
