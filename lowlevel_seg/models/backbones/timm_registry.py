"""Looks up and builds timm's architectures, with errors that name the config keys."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import timm

from lowlevel_seg.errors import InputError


class PublishedWeights(NamedTuple):
    """The hub id and the licence that timm records for an architecture's weights, where it records them."""

    hub: str | None
    licence: str | None


def create_timm_model(architecture: str, options: Mapping[str, Any], **fixed_options: Any) -> Any:
    """Build a randomly initialized model. `options` may come from a model file, and cannot make timm load weights."""
    _validate_architecture(architecture)
    try:
        return timm.create_model(architecture, pretrained=False, checkpoint_path=None, **fixed_options, **options)
    except (TypeError, RuntimeError, AssertionError, IndexError, ValueError) as error:
        raise InputError(f"timm cannot build {architecture} with these backbone.options: {error}") from error


def get_published_weights(architecture: str) -> PublishedWeights:
    """Return the weights of `architecture`'s pretrained tag, or of its default tag if it names none."""
    _validate_architecture(architecture)
    try:
        config = timm.get_pretrained_cfg(architecture)
    except RuntimeError as error:
        raise InputError(
            f"backbone.architecture={architecture} has an unknown pretrained tag. See timm.list_pretrained()."
        ) from error
    return PublishedWeights(config.hf_hub_id or None, config.license) if config else PublishedWeights(None, None)


def _validate_architecture(architecture: str) -> None:
    if not timm.is_model(architecture):
        raise InputError(f"backbone.architecture={architecture} is not a timm model. See timm.list_models().")
