"""Finds a model's local backbone weights. A model file is shareable, so it stores only their file name."""

import os
from contextlib import suppress
from pathlib import Path

from lowlevel_seg.config.schema import BackboneConfig
from lowlevel_seg.errors import InputError
from lowlevel_seg.models.backbones.weights import is_hub_id
from lowlevel_seg.storage.atomic import replace_file
from lowlevel_seg.storage.hub import parse_hub_model
from lowlevel_seg.storage.ownership import create_metadata_directory, get_metadata_path
from lowlevel_seg.storage.run_directory import RunDirectory

_METADATA_SUFFIX = "backbone"


def store_backbone_location(model_path: Path, weights: str) -> None:
    """Store the absolute path `weights` beside the model file."""
    create_metadata_directory(model_path)
    replace_file(get_metadata_path(model_path, _METADATA_SUFFIX), os.fsencode(weights), durable=True)


def read_backbone_location(model_path: Path, backbone: BackboneConfig) -> str | None:
    """Return the absolute path of the weights that `backbone` names, if the model's directory records it."""
    locations = []
    with suppress(OSError):
        locations.append(os.fsdecode(get_metadata_path(model_path.resolve(), _METADATA_SUFFIX).read_bytes()))
    with suppress(OSError, InputError, KeyError):  # a copy of a run directory may lack the hidden files
        locations.append(RunDirectory(model_path.resolve().parent).read_stored_result()["backbone"]["weights"])
    for location in locations:
        if os.path.isabs(location) and Path(location).name == backbone.weights:
            return location
    return None


def download_backbone_file(model_location: Path, backbone: BackboneConfig) -> None:
    """For a hub model whose frozen weights were a local file, download that file beside it, if it was uploaded."""
    hub_model = parse_hub_model(model_location)
    if hub_model and backbone.weights and not is_hub_id(backbone.weights):
        with suppress(InputError):  # The other sources remain.
            hub_model.download_file(Path(backbone.weights).name)


def list_backbone_sources(model_path: Path, backbone: BackboneConfig) -> list[str]:
    """Return the paths and hub ids that may hold the model's frozen weights, in the order in which to try them."""
    recorded_source = read_backbone_location(model_path, backbone) or backbone.weights or ""
    if is_hub_id(recorded_source) or (os.path.isabs(recorded_source) and os.path.exists(recorded_source)):
        return [recorded_source]
    file_name = Path(recorded_source).name
    sources = []
    for path in (model_path.parent / file_name, Path(file_name)):
        if path.exists() and not path.samefile(model_path):
            sources.append(os.path.abspath(path))
    if backbone.hub:
        sources.append(backbone.hub)
    return sources or [recorded_source]
