"""Saves and loads `model.safetensors`, which holds the trained tensors and the metadata to rebuild the model."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from lowlevel_seg.config import schema
from lowlevel_seg.errors import InputError
from lowlevel_seg.models import Segmenter
from lowlevel_seg.models.backbones.timm_registry import get_published_weights
from lowlevel_seg.models.backbones.weights import RANDOM, is_hub_id
from lowlevel_seg.models.factory import build_segmenter
from lowlevel_seg.storage.backbone_location import (
    download_backbone_file,
    list_backbone_sources,
    read_backbone_location,
    store_backbone_location,
)
from lowlevel_seg.storage.files import FORMAT_VERSION, validate_format_version, write_bytes
from lowlevel_seg.storage.hub import parse_hub_model
from lowlevel_seg.storage.run_directory import MODEL_FILE

_CHECKSUM_KEY = "tensors_sha256"


class ArchitectureConfig(schema.BaseConfig):
    """The configs from which a model's layers are built."""

    backbone: schema.BackboneConfig
    tuner: dict[str, Any]
    decoder: dict[str, Any]

    @property
    def backbone_arguments(self) -> dict[str, Any]:
        """The backbone's `_target_` and constructor arguments, without `weights`."""
        return self.backbone.model_dump(by_alias=True, exclude_none=True, exclude={"hub", "licence", "weights"})

    def build_segmenter(self, weights: str) -> Segmenter:
        """Build the model, with backbone weights from a path, a hub id or "random"."""
        return build_segmenter(self.backbone_arguments | {"weights": weights}, self.tuner, self.decoder)


class SignatureGroup(schema.BaseConfig):
    """The content signatures of one split that a run used for training or model selection."""

    split: str
    is_published: bool  # whether the images come from published training splits
    values: str  # base64 of little-endian float16 rows


class ModelMetadata(schema.BaseConfig):
    """A model file's metadata. `blueprint.backbone.weights` is the source of the frozen weights."""

    blueprint: ArchitectureConfig
    fingerprint: str | None  # of the frozen weights; None if the file holds the backbone itself
    size: schema.Size
    task: schema.TaskConfig
    data: schema.DataConfig
    split_seed: int
    trained_on: list[str]  # digests of image files, so that `evaluate` never scores them
    selected_on: list[str]
    signatures: list[SignatureGroup] = Field(default=[])
    has_all_signatures: bool = False  # False if converted, written by release 0.4.0, or fine-tuned from either
    threshold: float | None = None  # the best on the validation set; None without one, and for several classes

    def replace_backbone_weights(self, weights: str | None) -> "ModelMetadata":
        """Return a copy with another `blueprint.backbone.weights`."""
        backbone = self.blueprint.backbone.model_copy(update={"weights": weights})
        return self.model_copy(update={"blueprint": self.blueprint.model_copy(update={"backbone": backbone})})


def resolve_backbone_weights(backbone: schema.BackboneConfig) -> schema.BackboneConfig:
    """Return a copy of `backbone` whose `weights` is the absolute path, hub id or "random" that will be loaded."""
    if backbone.hub is None and backbone.target == "lowlevel_seg.models.TimmBackbone":
        backbone = backbone.model_copy(update=get_published_weights(backbone.architecture)._asdict())
    source = backbone.weights or backbone.hub
    if not source:
        raise InputError("backbone.hub and backbone.weights are both unset. Set backbone.weights=FILE.")
    return backbone.model_copy(update={"weights": _resolve_source(source)})


def get_model_path(path: Path) -> Path:
    """Return the model file that `path` names: itself, the one in that directory, or the download of that hub id."""
    if hub_model := parse_hub_model(path):
        return hub_model.download_file(MODEL_FILE)
    return path / MODEL_FILE if path.is_dir() else path


def save_model(path: Path, segmenter: Segmenter, metadata: ModelMetadata) -> None:
    """Write a model file. It names local backbone weights without their directory, which is stored beside it."""
    weights = metadata.blueprint.backbone.weights
    if weights and os.path.isabs(weights):
        store_backbone_location(path, weights)
        metadata = metadata.replace_backbone_weights(Path(weights).name)
    tensors = {key: tensor.cpu().contiguous() for key, tensor in segmenter.get_stored_state_dict().items()}
    header = {
        "format_version": str(FORMAT_VERSION),
        "lowlevel_seg": metadata.model_dump_json(by_alias=True),
        _CHECKSUM_KEY: _hash_tensors(tensors),
    }
    write_bytes(path, save(tensors, header))


def load_model(path: Path, backbone_weights: str | None = None) -> tuple[Segmenter, ModelMetadata]:
    """Load one model file, run directory or hub id, as `load_models` does."""
    return load_models([path], backbone_weights)[0]


def load_models(paths: Sequence[Path], backbone_weights: str | None = None) -> list[tuple[Segmenter, ModelMetadata]]:
    """Load models in evaluation mode. Models with an equal frozen backbone share one backbone module.

    Args:
        paths: Model files, run directories or hub ids.
        backbone_weights: A path or hub id that overrides the recorded source of the frozen weights.

    Returns:
        Each model with its metadata, in which `blueprint.backbone.weights` is the source that was used.

    Raises:
        InputError: If a file is missing or damaged, if the frozen weights are missing or have another fingerprint,
            or if `backbone_weights` is set although every file stores its backbone.
    """
    model_paths = [get_model_path(path) for path in paths]
    metadata_list = [read_model_metadata(model_path) for model_path in model_paths]
    if backbone_weights and not any(metadata.fingerprint for metadata in metadata_list):
        raise InputError(
            f"{model_paths[0]} holds its own backbone, so backbone.weights would be ignored. Remove backbone.weights."
        )
    models: list[tuple[Segmenter, ModelMetadata]] = []
    for path, model_path, metadata in zip(paths, model_paths, metadata_list, strict=True):
        if metadata.fingerprint and not backbone_weights:
            download_backbone_file(path, metadata.blueprint.backbone)
        segmenter, source = _build_model(model_path, metadata, backbone_weights, models)
        _load_tensors(model_path, segmenter)
        models.append((segmenter.eval(), metadata.replace_backbone_weights(source)))
    return models


def _resolve_source(source: str) -> str:
    """Return a hub id or "random" unchanged, and a local path as an absolute one."""
    if source == RANDOM or is_hub_id(source):
        return source
    return os.path.abspath(os.path.expanduser(source))


def _build_model(
    model_path: Path,
    metadata: ModelMetadata,
    backbone_weights: str | None,
    loaded_models: Sequence[tuple[Segmenter, ModelMetadata]],
) -> tuple[Segmenter, str | None]:
    """Return the model without its stored tensors, and the source of its backbone weights."""
    architecture = metadata.blueprint
    if metadata.fingerprint is None:
        segmenter = architecture.build_segmenter(RANDOM)
        return segmenter, read_backbone_location(model_path, architecture.backbone) or architecture.backbone.weights

    for loaded_segmenter, loaded_metadata in loaded_models:
        has_equal_weights = loaded_metadata.fingerprint == metadata.fingerprint
        if has_equal_weights and loaded_metadata.blueprint.backbone_arguments == architecture.backbone_arguments:
            segmenter = build_segmenter(loaded_segmenter.backbone, architecture.tuner, architecture.decoder)
            return segmenter, loaded_metadata.blueprint.backbone.weights

    sources = [backbone_weights] if backbone_weights else list_backbone_sources(model_path, architecture.backbone)
    for source in sources[:-1]:
        with suppress(InputError):  # Only the last source's error is reported.
            return _load_with_verified_backbone(model_path, metadata, source), _resolve_source(source)
    return _load_with_verified_backbone(model_path, metadata, sources[-1]), _resolve_source(sources[-1])


def _load_with_verified_backbone(model_path: Path, metadata: ModelMetadata, source: str) -> Segmenter:
    segmenter = metadata.blueprint.build_segmenter(_resolve_source(source))
    if segmenter.backbone.fingerprint != metadata.fingerprint:
        raise InputError(
            f"{model_path} was trained on other backbone weights than {source}. "
            f"Set backbone.weights=FILE to the weights of {metadata.blueprint.backbone.weights}."
        )
    return segmenter


def _load_tensors(model_path: Path, segmenter: Segmenter) -> None:
    tensors = load_file(model_path)
    with safe_open(model_path, "pt") as file:
        checksum = file.metadata().get(_CHECKSUM_KEY)  # release 0.4.0 stored none
    try:
        segmenter.load_stored_state_dict(tensors)
        if checksum and checksum != _hash_tensors(tensors):
            raise InputError("its tensors do not match their checksum")
    except InputError as error:
        raise InputError(f"{model_path} is damaged: {error}. Copy it again from its run directory.") from error


def _hash_tensors(tensors: Mapping[str, torch.Tensor]) -> str:
    checksum = hashlib.sha256()
    for key in sorted(tensors):
        checksum.update(tensors[key].flatten().view(torch.uint8).numpy().data)
    return checksum.hexdigest()


def read_model_metadata(model_path: Path) -> ModelMetadata:
    """Read a model file's metadata as it is stored."""
    if not model_path.is_file():
        raise InputError(f"There is no model at {model_path}. Give a finished run's directory, or its {MODEL_FILE}.")
    try:
        with safe_open(model_path, "pt") as file:
            header = file.metadata() or {}
        validate_format_version(header["format_version"], model_path)
        return ModelMetadata.model_validate_json(header["lowlevel_seg"])
    except (SafetensorError, KeyError, ValidationError) as error:
        raise InputError(
            f"{model_path} is damaged, or is not a lowlevel_seg model. Give a run's {MODEL_FILE}."
        ) from error
