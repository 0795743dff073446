"""Builds a model from plain mappings, as stored in `conf/` and in model files."""

import inspect
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from lowlevel_seg import models
from lowlevel_seg.errors import InputError, format_validation_error
from lowlevel_seg.models import Backbone, Decoder, Segmenter, Tuner
from lowlevel_seg.plugins import import_target

Component = TypeVar("Component", Backbone, Tuner, Decoder)


def build_segmenter(
    backbone: Backbone | Mapping[str, Any], tuner: Mapping[str, Any], decoder: Mapping[str, Any]
) -> Segmenter:
    """Build a model from mappings that each hold a `_target_` and its keyword arguments."""
    if not isinstance(backbone, Backbone):
        backbone = build_backbone(backbone)
    return Segmenter(
        backbone,
        _instantiate_component(Tuner, tuner, backbone.stages),
        _instantiate_component(Decoder, decoder, backbone.feature_widths),
    )


def build_backbone(config: Mapping[str, Any]) -> Backbone:
    """Build a backbone from a mapping that holds a `_target_` and its keyword arguments."""
    return _instantiate_component(Backbone, config)


def _instantiate_component(base_class: type[Component], config: Mapping[str, Any], *args: object) -> Component:
    # Hydra's instantiate would run any `_target_`, and configs also come from untrusted model files.
    kwargs = dict(config)
    target = str(kwargs.pop("_target_", None))
    group = base_class.__name__.lower()
    if target.startswith("lowlevel_seg."):
        target_class = getattr(models, target.removeprefix(f"{models.__name__}."), None)
    else:
        target_class = import_target(target)
    if not (isinstance(target_class, type) and issubclass(target_class, base_class)):
        raise InputError(f"{group}._target_={target} is not a subclass of {models.__name__}.{base_class.__name__}.")
    if not target.startswith("lowlevel_seg."):  # Built-in classes validate their own arguments.
        try:
            inspect.signature(target_class).bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"The {group} keys do not match the constructor of {target}: {error}.") from error
    try:
        return target_class(*args, **kwargs)  # type: ignore[arg-type]
    except ValidationError as error:
        raise InputError(format_validation_error(error, group)) from error
