"""Opens model files, hub models and ONNX exports, importing only the runtime that they need."""

import os
from collections.abc import Sequence
from pathlib import Path

from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.engine import Engine
from lowlevel_seg.storage.run_directory import MODEL_FILE


def load_engines(
    locations: Sequence[str | os.PathLike[str]],
    backbone_weights: str | None = None,
    device: str = "auto",
    speed: str = "exact",
) -> dict[str, Engine]:
    """Load models, keyed by task name, or by file, run directory or repository name if two share a task."""
    if not locations or not all(isinstance(location, str | os.PathLike) for location in locations):
        raise InputError(f"Expected a model's path or a list of paths, not {locations!r}.")
    device = str(device)  # It may be a torch.device.
    paths = list(map(_normalize_location, locations))
    onnx_paths = [path for path in paths if path.suffix == ".onnx"]
    torch_paths = [path for path in paths if path.suffix != ".onnx"]
    if speed != "exact" and (speed != "fast" or onnx_paths):
        raise InputError(f"speed={speed}: choose exact, or for a PyTorch model fast.")
    engines: dict[Path, Engine] = {}
    if torch_paths:
        from lowlevel_seg.inference.torch_engine import load_torch_engines

        torch_engines = load_torch_engines(torch_paths, backbone_weights, device, speed == "fast")
        engines |= zip(torch_paths, torch_engines, strict=True)
    elif backbone_weights:
        raise InputError("An ONNX model holds its own backbone, so backbone.weights would be ignored. Remove it.")
    if onnx_paths:
        from lowlevel_seg.inference.onnx_engine import OnnxEngine

        engines |= {path: OnnxEngine(path, device) for path in onnx_paths}
    for names in ([engines[path].task for path in paths], list(map(_get_model_name, paths))):
        if len(set(names)) == len(paths) and all(map(_is_valid_directory_name, names)):
            return {name: engines[path] for name, path in zip(names, paths, strict=True)}
    raise InputError("Two of the models share both a task and a name. Rename one of the files.")


def _normalize_location(location: str | os.PathLike[str]) -> Path:
    """Return a hub id as a relative path, and a local path as an absolute one."""
    if Path(location).suffix != ".onnx":
        from lowlevel_seg.storage.hub import parse_hub_model  # Imports torch, which ONNX models do not need.

        if parse_hub_model(location):
            return Path(location)
    return Path(os.path.abspath(os.path.expanduser(location)))


def _get_model_name(path: Path) -> str:
    if not path.is_absolute():
        return "--".join(path.parts)  # a hub id, spelled as in the hub's cache
    if path.name == MODEL_FILE:
        return path.parent.name
    return path.name if path.is_dir() else path.stem


def _is_valid_directory_name(name: str) -> bool:
    """Return whether `name`, which may come from inside a model file, stays below the output directory."""
    return name == Path(name).name and name != ".."
