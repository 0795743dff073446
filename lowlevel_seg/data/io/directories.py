"""Lists directory trees, with no image library imported."""

import os
from collections.abc import Iterator
from pathlib import Path

from lowlevel_seg.errors import InputError

_IGNORED_DIRECTORY_PREFIXES = (".", "__MACOSX", "@eaDir")


def walk_directory(root: Path, max_depth: int = 64) -> Iterator[tuple[Path, list[str]]]:
    """Yield each directory at or below `root` with its file names, without hidden and system entries."""
    resolved_paths: dict[Path, Path] = {}
    for directory_name, subdirectory_names, file_names in os.walk(root, onerror=_raise_listing_error, followlinks=True):
        directory = Path(directory_name)
        resolved_paths[directory] = directory.resolve()
        is_symlink_cycle = resolved_paths[directory] in map(resolved_paths.get, directory.parents)
        if is_symlink_cycle:
            subdirectory_names.clear()
            continue
        depth = len(directory.parts) - len(root.parts)
        if depth >= max_depth:
            subdirectory_names.clear()
        subdirectory_names[:] = sorted(
            name for name in subdirectory_names if not name.startswith(_IGNORED_DIRECTORY_PREFIXES)
        )
        yield directory, [name for name in file_names if not name.startswith(".")]


def _raise_listing_error(error: OSError) -> None:
    if not str(error.filename).endswith("lost+found"):  # only root can list it
        raise InputError(f"Cannot list {error.filename} ({error.strerror}). Check the path and its permissions.")
