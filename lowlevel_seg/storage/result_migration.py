"""Adds the structured records that a `result.json` of release 0.4.0 or 0.5.0 lacks.

The constants describe the files of those releases, so they must not follow the code that writes current ones.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from lowlevel_seg.data.departures import DataDeparture
from lowlevel_seg.file_digests import hash_bytes

_DEPARTURE_TEXT = re.compile(
    r"(?P<dataset>.*?) \((?P<split>train|unlabelled|val|test)\): (?P<description>.*)", re.DOTALL
)
_GRID_COLUMNS = ("image", "mask", "prediction")
_GRID_GAP = 6
_GRID_PANEL_SIZE = 224


def migrate_result(result: Mapping[str, Any], predictions_path: Path) -> dict[str, Any]:
    """Return a copy of `result` with `departure_records` and `examples`. Keys that exist are left unchanged.

    Args:
        result: The content of a `result.json`.
        predictions_path: The `predictions.png` beside it. If it is missing or unreadable, `examples` is not added.

    Raises:
        ValueError: If an entry of `departures` does not have the form `DATASET (SPLIT): DESCRIPTION`.
    """
    migrated = dict(result)
    if "departure_records" not in result and "departures" in result:
        migrated["departure_records"] = [_parse_departure(text)._asdict() for text in result["departures"]]
    if "examples" not in result:
        manifest = _derive_examples_manifest(predictions_path)
        if manifest is not None:
            migrated["examples"] = manifest
    return migrated


def _parse_departure(text: str) -> DataDeparture:
    match = _DEPARTURE_TEXT.fullmatch(text)
    if match is None:
        raise ValueError(f"departures contains {text!r}, expected 'DATASET (SPLIT): DESCRIPTION'")
    return DataDeparture(**match.groupdict())


def _derive_examples_manifest(predictions_path: Path) -> dict[str, Any] | None:
    try:
        with Image.open(predictions_path) as file:
            image_grid = file.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):  # The scores are usable without the grid.
        return None

    boxes = {}
    for index, name in enumerate(_GRID_COLUMNS):
        left = _GRID_GAP + index * (_GRID_PANEL_SIZE + _GRID_GAP)
        boxes[name] = (left, 0, left + _GRID_PANEL_SIZE, image_grid.height)
    # The digests of the image files were not stored, so one digest of the whole image column identifies the rows.
    column_digest = hash_bytes(image_grid.crop(boxes["image"]).tobytes())
    return {"image_digests": [column_digest], "columns": {name: list(box) for name, box in boxes.items()}}
