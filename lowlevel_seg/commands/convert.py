"""Converts a checkpoint of the EVP authors' code to a model file."""

import logging
from pathlib import Path
from typing import Any

from torch import Tensor

from lowlevel_seg.config.presets import load_preset
from lowlevel_seg.config.schema import CatalogDataConfig, ConvertConfig
from lowlevel_seg.errors import InputError
from lowlevel_seg.models import Segmenter
from lowlevel_seg.models.backbones.weights import RANDOM, read_state_dict
from lowlevel_seg.storage.evp_checkpoint import convert_checkpoint_keys, infer_tuner
from lowlevel_seg.storage.model_file import ArchitectureConfig, ModelMetadata, resolve_backbone_weights, save_model
from lowlevel_seg.storage.ownership import reserve_outputs

logger = logging.getLogger(__name__)

_MODELS_PACKAGE = "lowlevel_seg.models"
_BACKBONE_PREFIX = "backbone."


def run_command(config: ConvertConfig) -> None:
    """Convert the checkpoint `config.source`, and write the model file `config.output`."""
    if config.output.suffix != ".safetensors":
        raise InputError(f"output={config.output} has the wrong suffix. Set output to a .safetensors file.")
    reserve_outputs("convert", [config.output])
    backbone_state, trained_state = _read_checkpoint(config.source)
    architecture = _infer_architecture(config, trained_state)
    architecture, segmenter = _build_segmenter(config, architecture, backbone_state)
    _load_trained_state(segmenter, trained_state, config.source)
    metadata = ModelMetadata(
        blueprint=architecture,
        fingerprint=segmenter.frozen_fingerprint,
        size=config.size,
        task=config.task,
        data=CatalogDataConfig(),
        split_seed=0,
        trained_on=[],
        selected_on=[],
    )
    save_model(config.output, segmenter, metadata)

    tuner_name = type(segmenter.tuner).__name__
    tuner_arguments = " ".join(f"{key}={value}" for key, value in architecture.tuner.items() if key != "_target_")
    backbone_source = "its own backbone" if segmenter.stores_backbone else architecture.backbone.weights
    logger.info(
        "Wrote %s: %s on %s, %s px. %s", config.output, tuner_name, backbone_source, config.size, tuner_arguments
    )


def _read_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the backbone's tensors, which may be absent, and those of the tuner and the decoder."""
    state = convert_checkpoint_keys(read_state_dict(path, "source"))
    if "decoder.fuse.weight" not in state:
        raise InputError(f"{path} has no SegFormer decoder. Set source to a prompt_epoch_*.pth or model_epoch_*.pth.")
    backbone_state = {}
    trained_state = {}
    for key, tensor in state.items():
        if key.startswith(_BACKBONE_PREFIX):
            backbone_state[key.removeprefix(_BACKBONE_PREFIX)] = tensor
        else:
            trained_state[key] = tensor
    return backbone_state, trained_state


def _infer_architecture(config: ConvertConfig, trained_state: dict[str, Tensor]) -> ArchitectureConfig:
    tuner_name, tuner_arguments = infer_tuner(trained_state)
    uses_cue = tuner_name == "EVP" and "cue" not in tuner_arguments
    decoder_width = len(trained_state["decoder.fuse.weight"])
    return ArchitectureConfig(
        backbone=config.backbone,
        tuner={
            "_target_": f"{_MODELS_PACKAGE}.{tuner_name}",
            **tuner_arguments,
            **_resolve_cue_arguments(config, uses_cue),
        },
        decoder={"_target_": f"{_MODELS_PACKAGE}.SegFormerDecoder", "width": decoder_width},
    )


def _resolve_cue_arguments(config: ConvertConfig, uses_cue: bool) -> dict[str, Any]:
    """Return EVP's `cue` and `tau`, which cannot be inferred from tensor shapes."""
    config_values = {"cue": config.cue, "tau": config.tau}
    overrides = {key: value for key, value in config_values.items() if value is not None}
    if uses_cue:
        defaults = load_preset("tuner", "evp")["tuner"]
        return {key: overrides.get(key, defaults[key]) for key in config_values}
    if overrides:
        raise InputError(f"{config.source} uses no cue image, so cue and tau would be ignored. Remove them.")
    return {}


def _build_segmenter(
    config: ConvertConfig, architecture: ArchitectureConfig, backbone_state: dict[str, Tensor]
) -> tuple[ArchitectureConfig, Segmenter]:
    """Build the model on the checkpoint's backbone, unless it has none or `backbone.weights` holds equal weights."""
    has_tuner = architecture.tuner["_target_"] != f"{_MODELS_PACKAGE}.DecoderOnly"
    fully_tuned_architecture = architecture.model_copy(update={"tuner": {"_target_": f"{_MODELS_PACKAGE}.FullTuning"}})
    if backbone_state and not config.backbone.weights:
        # Without pretrained weights to compare with, a frozen backbone cannot be distinguished from a tuned one.
        selected_architecture = architecture if has_tuner else fully_tuned_architecture
        return _build_on_checkpoint_backbone(selected_architecture, backbone_state, config.source)

    architecture = architecture.model_copy(update={"backbone": resolve_backbone_weights(config.backbone)})
    segmenter = architecture.build_segmenter(str(architecture.backbone.weights))
    if not backbone_state:
        return architecture, segmenter
    _, checkpoint_segmenter = _build_on_checkpoint_backbone(architecture, backbone_state, config.source)
    if checkpoint_segmenter.backbone.fingerprint == segmenter.backbone.fingerprint:
        return architecture, segmenter
    if has_tuner:
        raise InputError(
            f"{config.source} holds other weights than backbone.weights={config.backbone.weights}. "
            "Remove backbone.weights."
        )
    return _build_on_checkpoint_backbone(fully_tuned_architecture, backbone_state, config.source)


def _build_on_checkpoint_backbone(
    architecture: ArchitectureConfig, backbone_state: dict[str, Tensor], checkpoint_path: Path
) -> tuple[ArchitectureConfig, Segmenter]:
    segmenter = architecture.build_segmenter(RANDOM)
    segmenter.backbone.load_weights(backbone_state, checkpoint_path)
    backbone_config = architecture.backbone.model_copy(update={"weights": checkpoint_path.name})
    return architecture.model_copy(update={"backbone": backbone_config}), segmenter


def _load_trained_state(segmenter: Segmenter, trained_state: dict[str, Tensor], checkpoint_path: Path) -> None:
    # Loading is strict, so a model that stores its backbone also needs the tensors that it already holds.
    stored_state = segmenter.get_stored_state_dict()
    backbone_state = {key: tensor for key, tensor in stored_state.items() if key.startswith(_BACKBONE_PREFIX)}
    try:
        segmenter.load_stored_state_dict(trained_state | backbone_state)
    except InputError as error:
        raise InputError(
            f"{checkpoint_path}: {error}. Set backbone to the one that it was trained on, such as mit_b4."
        ) from error
