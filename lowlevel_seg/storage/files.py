"""Writes files atomically, and versions their formats."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.atomic import replace_file
from lowlevel_seg.storage.ownership import record_write

#: The version of model files, checkpoints and results. Increment it only with a migration from the previous one.
FORMAT_VERSION = 1
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def validate_format_version(version: object, path: Path) -> None:
    """Raise `InputError` unless this release reads `version`, which the file at `path` stores."""
    if str(version) != str(FORMAT_VERSION):
        raise InputError(f"{path} has format version {version}, expected {FORMAT_VERSION}. Upgrade lowlevel_seg.")


def write_bytes(path: Path, content: bytes, durable: bool = True) -> None:
    """Write `path` atomically, and record its owner if `reserve_outputs` has reserved it."""
    record_write(path, content, durable)
    replace_file(path, content, durable)


def write_json(path: Path, content: Mapping[str, object]) -> None:
    """Write `content` as JSON, with `format_version` as its first key."""
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file in which NaN is an empty cell, and no text is interpreted as a spreadsheet formula."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    for row in (header, *rows):
        writer.writerow(map(_sanitize_cell, row))
    write_bytes(path, buffer.getvalue().encode(errors="replace"))


def _sanitize_cell(value: object) -> object:
    if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    if isinstance(value, float) and math.isnan(value):
        return None
    return value


def write_png(path: Path, image: Image.Image, software: str = "lowlevel_seg") -> None:
    """Write `image` as a PNG whose `Software` text chunk identifies its writer."""
    png_info = PngInfo()
    png_info.add_text("Software", software)
    buffer = io.BytesIO()
    # Without an ICC profile, the text chunk directly follows the header, where `unrecorded_outputs` expects it.
    image.save(buffer, "PNG", compress_level=1, pnginfo=png_info, icc_profile=None)
    write_bytes(path, buffer.getvalue(), durable=False)
