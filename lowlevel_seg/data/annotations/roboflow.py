"""Reads Roboflow's semantic segmentation masks: `NAME.jpg`, `NAME_mask.png` and `_classes.csv` in one directory."""

import csv
from collections.abc import Sequence
from pathlib import Path

from lowlevel_seg.data.annotations.base import Color, Export, ExportSplit, normalize_label
from lowlevel_seg.data.annotations.mask_files import LabelTable, create_mask_split
from lowlevel_seg.data.annotations.paths import find_split, validate_all_in_splits
from lowlevel_seg.data.annotations.text_files import read_lines
from lowlevel_seg.data.io.pairing import list_image_files, pair_images_with_masks
from lowlevel_seg.errors import InputError

CLASS_TABLE = "_classes.csv"
_HEADER = ["pixel value", "class"]


def read_roboflow_masks(root: Path, table_paths: Sequence[Path]) -> Export:
    """Index the directory of each `_classes.csv` as one split."""
    splits_by_path = {path: find_split(path.parent.relative_to(root).parts) for path in table_paths}
    validate_all_in_splits(splits_by_path)
    splits: dict[str, ExportSplit] = {}
    labels: dict[str, Color | None] = {}
    for path, split in splits_by_path.items():
        if split in splits:
            raise InputError(f"Both {splits[split].source} and {path.parent} hold the split {split}. Merge them.")
        table = _read_class_table(path)
        labels |= table.labels
        files = list_image_files(path.parent)
        images = [file for file in files if not file.is_named_as_mask]
        masks = [file for file in files if file.is_named_as_mask]
        splits[split] = create_mask_split(path.parent, pair_images_with_masks(images, masks), table)
    return Export("Roboflow PNG masks", splits, labels)


def _read_class_table(path: Path) -> LabelTable:
    labels_by_value: dict[int, str] = {}
    for line_number, line in read_lines(path).items():
        cells = [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
        while cells and not cells[-1]:  # Spreadsheets pad rows with empty cells.
            cells.pop()
        if not cells or [cell.lower() for cell in cells] == _HEADER:
            continue
        if len(cells) != len(_HEADER) or not cells[0].isdecimal():
            raise InputError(
                f"{path}, line {line_number} is {line!r}, expected a pixel value, a comma and a class name. "
                "Correct it, or export Semantic Segmentation Masks again."
            )
        label = normalize_label(cells[1])
        if labels_by_value.setdefault(int(cells[0]), label) != label:
            raise InputError(f"{path}, line {line_number} gives the pixel value {cells[0]} a second name. Remove one.")
    if not labels_by_value:
        raise InputError(f"{path} lists no classes. Export it again.")
    return LabelTable(path, labels_by_value, {})
