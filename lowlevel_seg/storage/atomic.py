"""Replaces a file atomically, so that an interruption leaves either the old or the new content."""

import hashlib
import os
from pathlib import Path

from lowlevel_seg.errors import InputError


def get_temporary_path(path: Path) -> Path:
    """Return a sibling, since a rename is atomic only within a filesystem, under a name that no other program uses."""
    name_digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    return path.with_name(f".lowlevel_seg-{name_digest}.partial")


def replace_file(path: Path, content: bytes, durable: bool) -> None:
    """Write `content` to `path` atomically. With `durable`, call fsync first, so that a power failure is safe too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = get_temporary_path(path)
    try:
        temporary_path.unlink(missing_ok=True)  # left by a killed process
        with temporary_path.open("xb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise InputError(f"Could not write {path} ({error.strerror}). Free disk space, or use another path.") from error
