"""Prevents a subcommand from replacing or deleting any file that it did not write.

A subcommand calls `reserve_outputs` before it starts work. Each later write to a reserved path stores the subcommand
and the content's SHA-256 in a record, `.lowlevel_seg/NAME.record` beside the file. The subcommand owns the file for as
long as it matches its record. `unrecorded_outputs` recognizes files that have no record.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.storage.atomic import replace_file
from lowlevel_seg.storage.unrecorded_outputs import matches_output_format

METADATA_DIRECTORY = ".lowlevel_seg"


class _OwnershipRecord(NamedTuple):
    subcommand: str
    sha256: list[str]  # of the last two versions, since the record is written before the file


class _Reservation(NamedTuple):
    subcommand: str
    config_key: str


_reservations: dict[Path, _Reservation] = {}  # of this process, by resolved path


def reserve_outputs(subcommand: str, paths: Iterable[Path], config_key: str = "output") -> None:
    """Check that `subcommand` may write every path, and have later writes to them recorded. Creates no file.

    Args:
        subcommand: The owner of the files.
        paths: Every file that the subcommand may write.
        config_key: The key that chooses the paths, for the error message.

    Raises:
        InputError: If a path holds anything but an unchanged output of `subcommand`, or cannot be written.
    """
    paths = list(paths)
    reservation = _Reservation(subcommand, config_key)
    _validate_paths(reservation, paths)
    for path in paths:
        _reservations[_resolve_parent_directory(path)] = reservation


def is_generated_output(subcommand: str, path: Path) -> bool:
    """Return whether `path` is a file that `subcommand` wrote and that has not changed since."""
    return os.path.lexists(path) and _find_file_conflict(subcommand, path) is None


def remove_generated_output(subcommand: str, path: Path) -> None:
    """Delete `path` if `subcommand` owns it, and otherwise leave it."""
    if is_generated_output(subcommand, path):
        path.unlink()
        _get_record_path(path).unlink(missing_ok=True)


def record_write(path: Path, content: bytes, durable: bool) -> None:
    """Record that a reserved `path` is about to hold `content`. Do nothing for an unreserved path.

    Raises:
        InputError: If another file has appeared at `path` since it was reserved.
    """
    reservation = _reservations.get(_resolve_parent_directory(path))
    if reservation is None:
        return
    _validate_paths(reservation, [path])
    digests = [hashlib.sha256(content).hexdigest()]
    if path.exists():
        digests.append(_hash_file(path))
    record = _OwnershipRecord(reservation.subcommand, digests)
    create_metadata_directory(path)
    replace_file(_get_record_path(path), json.dumps(record._asdict()).encode(), durable)


def get_metadata_path(path: Path, suffix: str) -> Path:
    """Return the hidden file that holds one kind of local metadata about `path`."""
    return path.parent / METADATA_DIRECTORY / f"{path.name}.{suffix}"


def create_metadata_directory(path: Path) -> None:
    """Create the metadata directory beside `path` with its parent's mode, so that a shared directory stays shared."""
    directory = path.parent / METADATA_DIRECTORY
    if not directory.exists():
        directory.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # Some network and FAT filesystems have no modes.
            shutil.copymode(path.parent, directory)


def _validate_paths(reservation: _Reservation, paths: list[Path]) -> None:
    conflicts = []
    for path in paths:
        record_directory = _get_record_path(path).parent
        conflict = _find_directory_conflict(record_directory) or _find_file_conflict(reservation.subcommand, path)
        if conflict and conflict not in conflicts:
            conflicts.append(conflict)
    if conflicts:
        pronoun = "it" if len(conflicts) == 1 else "them"
        description = format_truncated_list(conflicts, 3, "; ")
        raise InputError(f"{description}. Give another {reservation.config_key}, or move {pronoun}.")


def _find_directory_conflict(directory: Path) -> str | None:
    ancestor = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not ancestor.is_dir():
        return f"{ancestor} is not a directory"
    if not os.access(ancestor, os.W_OK | os.X_OK):
        return f"{ancestor} is not writable"
    return None


def _find_file_conflict(subcommand: str, path: Path) -> str | None:
    """Return why `subcommand` may not replace `path`, or None if it may."""
    if not os.path.lexists(path):
        return None
    if path.is_symlink():
        return f"{path} is a symbolic link"
    if not path.is_file():
        return f"{path} is not a regular file"
    record = _read_record(path)
    if record is None:
        return None if matches_output_format(subcommand, path) else f"{path} was not written by {subcommand}"
    if _hash_file(path) not in record.sha256:
        return f"{path} is damaged or was changed after {record.subcommand} wrote it"
    if record.subcommand != subcommand:
        return f"{path} was written by {record.subcommand}, not by {subcommand}"
    return None


def _read_record(path: Path) -> _OwnershipRecord | None:
    try:
        return _OwnershipRecord(**json.loads(_get_record_path(path).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return None


def _get_record_path(path: Path) -> Path:
    return get_metadata_path(path, "record")


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _resolve_parent_directory(path: Path) -> Path:
    return Path(os.path.realpath(path.parent), path.name)
