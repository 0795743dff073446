"""Shortens paths for shareable files, which must not reveal a home directory."""

import os
from pathlib import Path


def shorten_path(path: str | Path) -> str:
    """Return a hub id or a path below the working directory unchanged, and any other path's last component.

    A run's `model.safetensors` also keeps the name of its directory, which is what identifies it.
    """
    expanded_path = Path(os.path.expanduser(path))
    if not expanded_path.is_absolute() and ".." not in expanded_path.parts:
        return str(expanded_path)
    absolute_path = Path(os.path.abspath(expanded_path))
    if absolute_path == Path(os.path.expanduser("~")):
        return "~"
    if absolute_path.name == "model.safetensors":
        return str(Path(shorten_path(absolute_path.parent), absolute_path.name))
    return absolute_path.name
