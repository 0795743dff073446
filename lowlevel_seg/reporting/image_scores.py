"""Reads the per-image CSV files of `train`, `evaluate` and `score`, whose first column groups their rows."""

import csv
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lowlevel_seg.errors import InputError
from lowlevel_seg.file_digests import hash_bytes
from lowlevel_seg.metrics.functional.histogram import Float64Array

_FORMULA_ESCAPE = re.compile(r"^'(?=[-=+@\t\r])")
_LABEL_COLUMN_COUNT = 2


class ImageScores(NamedTuple):
    """The rows of one dataset or method."""

    path: Path
    header: list[str]
    rows: dict[str, list[str]]  # by image name, in stored order

    def hash_names(self) -> str:
        """Return a digest that is equal for equal sets of image names."""
        return hash_bytes("\0".join(sorted(self.rows)).encode())

    def split_negatives(self, negative_count: int) -> tuple["ImageScores", "ImageScores"]:
        """Return the rows of the labelled images, and the last `negative_count` rows, which `negatives=` added."""
        items = list(self.rows.items())
        labelled_count = max(len(items) - negative_count, 0)
        return self._replace(rows=dict(items[:labelled_count])), self._replace(rows=dict(items[labelled_count:]))

    def has_scores(self, column: str, image_names: list[str]) -> bool:
        """Return whether `column` exists, and the rows are those of `image_names`."""
        return column in self.header and self.rows.keys() == set(image_names)

    def parse_column(self, column: str, image_names: list[str]) -> Float64Array:
        """Return the (N,) scores of `image_names`, NaN where undefined."""
        column_index = self.header.index(column)
        try:
            return np.array([self.rows[name][column_index] or "nan" for name in image_names], np.float64)
        except ValueError as error:
            raise InputError(f"{self.path} is damaged: in {column}, {error}. Restore or remove the file.") from error


def read_image_scores(path: Path) -> dict[str, ImageScores]:
    """Return the rows by the value of their first column. Empty if the file does not exist."""
    if not path.is_file():
        return {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header, *rows = filter(None, csv.reader(file))
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path} is damaged, expected a UTF-8 CSV file. Restore or remove it.") from error
    rows_by_group: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for row in rows:
        if len(row) != len(header) or len(row) <= _LABEL_COLUMN_COUNT:
            raise InputError(
                f"{path} is damaged: a row has {len(row)} comma-separated columns, expected one per label and score. "
                "Restore or remove the file."
            )
        rows_by_group[row[0]][_unescape_name(row[1])] = row
    return {_unescape_name(group): ImageScores(path, header, rows) for group, rows in rows_by_group.items()}


def _unescape_name(name: str) -> str:
    """Remove the apostrophe that `write_csv` puts before a name that a spreadsheet would run as a formula."""
    return _FORMULA_ESCAPE.sub("", name)
