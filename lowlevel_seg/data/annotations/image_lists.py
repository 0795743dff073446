"""Reads IMDLBenCo's JSON files: lists of [image, mask] pairs, lists of datasets, and test sets by name."""

import os
from pathlib import Path
from typing import Any

from lowlevel_seg.data.annotations.base import AnnotatedImage, Export, ExportSplit
from lowlevel_seg.data.annotations.mask_files import create_mask_split
from lowlevel_seg.data.annotations.text_files import read_json
from lowlevel_seg.data.io.pairing import list_image_files, pair_images_with_masks
from lowlevel_seg.data.sources.directory import UNSPLIT
from lowlevel_seg.errors import InputError

_NEGATIVE = "Negative"
_LIST_DATASET = "JsonDataset"
_DIRECTORY_DATASET = "ManiDataset"


def is_image_list(document: Any) -> bool:
    """Return whether parsed JSON is meant to be a list of pairs."""
    return isinstance(document, list) and bool(document) and isinstance(document[0], list)


def is_test_set_table(document: Any) -> bool:
    """Return whether parsed JSON maps names to paths."""
    return isinstance(document, dict) and bool(document) and all(isinstance(path, str) for path in document.values())


def read_image_list(path: Path, document: list[Any]) -> Export:
    """Index the parsed list at `path`: [image, mask], [image, "Negative"], or [dataset class, dataset] entries."""
    images = []
    excluded_files: dict[str, list[Path]] = {}
    for first, second in _validate_pairs(document, path):
        if first == _LIST_DATASET:
            list_path = resolve_listed_path(second, path)
            pairs = _validate_pairs(read_json(list_path), list_path)
            images += [_create_image(image, mask, list_path) for image, mask in pairs]
        elif first == _DIRECTORY_DATASET:
            directory = resolve_listed_path(second, path)
            pairing = pair_images_with_masks(list_image_files(directory / "Tp"), list_image_files(directory / "Gt"))
            split = create_mask_split(directory, pairing, None)
            images += split.images
            for reason, paths in split.excluded_files.items():
                excluded_files.setdefault(reason, []).extend(paths)
        else:
            images.append(_create_image(first, second, path))
    return Export("IMDLBenCo JSON list", {UNSPLIT: ExportSplit(path, images, excluded_files)})


def resolve_listed_path(reference: str, list_path: Path) -> Path:
    """Resolve a path as IMDLBenCo does, against the working directory, or else against the list's directory."""
    path = Path(os.path.expanduser(reference.replace("\\", "/")))
    for candidate in (path, list_path.parent / path):
        if reference and os.path.exists(candidate):
            return candidate
    raise InputError(
        f"{list_path} names {reference}, which does not exist. Give a path that is absolute, or relative to the "
        f"working directory or to {list_path.parent.absolute()}."
    )


def _create_image(image: str, mask: str, list_path: Path) -> AnnotatedImage:
    mask_path = None if mask == _NEGATIVE else resolve_listed_path(mask, list_path)
    return AnnotatedImage(resolve_listed_path(image, list_path), mask_path)


def _validate_pairs(document: Any, path: Path) -> list[list[str]]:
    for index, entry in enumerate(document if isinstance(document, list) else [document]):
        if not (isinstance(entry, list) and len(entry) == 2 and all(isinstance(value, str) for value in entry)):
            raise InputError(
                f'{path}: entry {index} is {entry!r:.80}, expected [image, mask] or [image, "{_NEGATIVE}"]. Correct it.'
            )
    return document
