"""Resolves the paths that an export's files contain, and assigns files to splits by their paths."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from lowlevel_seg.data.sources.directory import SPLIT_DIRECTORY_NAMES, UNSPLIT
from lowlevel_seg.errors import InputError, format_truncated_list

_WINDOWS_DRIVE = re.compile(r"[A-Za-z]:/")


class PathResolver:
    """Finds the files that an export names, inside its root directory.

    A path may have backslashes, and another letter case or Unicode normalization than the file, as happens when an
    export moves between operating systems. Symbolic links are followed: they are the user's, not the export's.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._absolute_prefix = os.path.join(os.path.abspath(root), "")
        self._names_by_directory: dict[Path, dict[str, str]] = {}

    def find_path(self, directory: Path, reference: str) -> Path | None:
        """Return the existing path that `reference` names from `directory`, or None if there is none in the root."""
        relative_path = self._get_relative_path(directory, reference)
        if relative_path is None:
            return None
        path = self.root / relative_path
        if os.path.exists(path):
            return path
        path = self.root
        for part in Path(relative_path).parts:
            name = self._list_names(path).get(normalize_file_name(part))
            if name is None:
                return None
            path /= name
        return path

    def resolve_path(self, directory: Path, reference: str, source: Path) -> Path:
        """Return what `find_path` does, or raise an `InputError` that names `source`, the file with the reference."""
        if path := self.find_path(directory, reference):
            return path
        if self._get_relative_path(directory, reference) is None:
            raise InputError(
                f"{source} names {reference}, which is outside the dataset directory {self.root.absolute()}. "
                "Give a directory that contains both, or correct the path."
            )
        raise InputError(f"{source} names {reference}, which is not in {directory}. Add it, or correct the path.")

    def _get_relative_path(self, directory: Path, reference: str) -> str | None:
        reference = reference.replace("\\", "/")
        if _WINDOWS_DRIVE.match(reference) and not os.path.isabs(reference):
            return None
        absolute_path = os.path.join(os.path.abspath(os.path.join(directory, reference)), "")
        if not absolute_path.startswith(self._absolute_prefix):
            return None
        return absolute_path.removeprefix(self._absolute_prefix)

    def _list_names(self, directory: Path) -> dict[str, str]:
        if directory not in self._names_by_directory:
            names = sorted(os.listdir(directory)) if directory.is_dir() else []
            self._names_by_directory[directory] = {normalize_file_name(name): name for name in names}
        return self._names_by_directory[directory]


def normalize_file_name(name: str) -> str:
    """Return a key that is equal for names that differ only in letter case or Unicode normalization."""
    return unicodedata.normalize("NFC", name).casefold()


def list_subdirectories(directory: Path) -> list[Path]:
    """List the subdirectories that are not hidden, in name order."""
    with os.scandir(directory) as entries:
        return sorted(Path(entry) for entry in entries if entry.is_dir() and not entry.name.startswith((".", "__")))


def find_split(names: Iterable[str]) -> str:
    """Return the split that the first matching one of `names` denotes, such as `Train` or `val2017`, or `UNSPLIT`."""
    for name in names:
        for split, split_names in SPLIT_DIRECTORY_NAMES.items():
            if re.sub(r"\d{4}$", "", name.lower()) in split_names:
                return split
    return UNSPLIT


def validate_all_in_splits(splits_by_path: Mapping[Path, str]) -> None:
    """Reject files outside the splits if there are splits: they may be the intended test set."""
    unassigned_paths = [path for path, split in splits_by_path.items() if split == UNSPLIT]
    if 0 < len(unassigned_paths) < len(splits_by_path):
        raise InputError(
            f"These files are in none of the splits train, val and test: {format_truncated_list(unassigned_paths, 3)}. "
            "Move or rename them."
        )
