"""Removes what is private from the metadata of a model that is to be published."""

import os
from collections.abc import Mapping
from pathlib import Path

from lowlevel_seg.errors import InputError
from lowlevel_seg.models.backbones.weights import is_hub_id
from lowlevel_seg.storage.model_file import ModelMetadata


def create_public_metadata(stored: ModelMetadata, loaded_weights: str | None, keep_signatures: bool) -> ModelMetadata:
    """Return metadata without local paths and, unless `keep_signatures`, without the images' content signatures.

    A signature is invertible to an 8x8 blur of its image and the location of its mask. A file digest is not, so the
    digests remain, and `evaluate` still leaves out the unchanged training files.

    Args:
        stored: The metadata in the model file.
        loaded_weights: The path or hub id from which the backbone was loaded.
        keep_signatures: Whether to publish the signatures.

    Raises:
        InputError: If an argument of the backbone, tuner or decoder is an absolute path.
    """
    backbone = stored.blueprint.backbone
    hub_ids = [source for source in (loaded_weights, backbone.weights) if source and is_hub_id(source)]
    file_name = Path(loaded_weights).name if loaded_weights else None
    default_hub_id = backbone.hub if backbone.hub and is_hub_id(backbone.hub) else None
    backbone = backbone.model_copy(update={"weights": hub_ids[0] if hub_ids else file_name, "hub": default_hub_id})
    blueprint = stored.blueprint.model_copy(update={"backbone": backbone})
    for group, arguments in blueprint.model_dump(by_alias=True).items():
        _validate_no_absolute_path(group, arguments)
    metadata = stored.model_copy(update={"blueprint": blueprint})
    if keep_signatures:
        return metadata
    return metadata.model_copy(update={"signatures": [], "has_all_signatures": False})


def _validate_no_absolute_path(key: str, value: object) -> None:
    if isinstance(value, Mapping):
        for name, item in value.items():
            _validate_no_absolute_path(f"{key}.{name}", item)
    elif isinstance(value, list):
        for item in value:
            _validate_no_absolute_path(key, item)
    elif isinstance(value, str) and os.path.isabs(value):
        raise InputError(
            f"The model's {key}={value} is a local path, which format=hub would publish. Train without it."
        )
