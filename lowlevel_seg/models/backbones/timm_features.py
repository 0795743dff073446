"""Any timm model that has feature maps. timm runs its forward pass, so a tuner can edit no block."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import torch
from pydantic import NonNegativeInt
from torch import Tensor

from lowlevel_seg.errors import InputError
from lowlevel_seg.models.backbones.base import Backbone
from lowlevel_seg.models.backbones.timm_registry import create_timm_model
from lowlevel_seg.models.base import Tuner, validate_arguments

_DEFAULT_MAP_COUNT = 4


class TimmBackbone(Backbone):
    """Returns the feature maps of `timm.create_model(features_only=True)`, for `tuner=full` or `tuner=decoder`.

    Args:
        architecture: A timm model name.
        weights: A Hugging Face hub id with an optional "@revision", a local file or directory, or "random".
        options: Keyword arguments for `timm.create_model`.
        taps: timm's `out_indices`. The default is the deepest four of the maps that timm returns by default.
    """

    unused_layers = ()
    builds_on_meta_device = False  # An arbitrary model may hold tensors that are neither stored nor recomputable.
    stages = ()

    @validate_arguments
    def __init__(
        self,
        architecture: str,
        weights: str,
        options: dict[str, Any] | None = None,
        taps: list[NonNegativeInt] | None = None,
    ) -> None:
        if taps == []:
            raise InputError("backbone.taps=[]: expected one or more indices of feature maps, or null.")
        self._architecture = architecture
        self._options = options or {}
        self._taps = sorted(set(taps)) if taps else None
        super().__init__(architecture, weights, options)
        map_count = len(self._taps) if self._taps else _DEFAULT_MAP_COUNT
        self.feature_widths = tuple(self.net.feature_info.channels()[-map_count:])
        self.size_multiple = max(self.net.feature_info.reduction())

    def _create_timm_model(self, architecture: str, options: Mapping[str, Any]) -> Any:
        try:
            return create_timm_model(architecture, options, features_only=True, out_indices=self._taps)
        except InputError as error:
            if self._taps is None:
                raise
            raise InputError(f"{error}\nCheck that it has the feature maps in backbone.taps={self._taps}.") from error

    def forward(self, image: Tensor, tuner: Tuner) -> list[Tensor]:
        try:
            feature_maps = self.net(image)[-len(self.feature_widths) :]
        except (AssertionError, RuntimeError) as error:
            if isinstance(error, torch.OutOfMemoryError) or not self.net.pretrained_cfg.get("fixed_input_size"):
                raise
            raise InputError(
                f"backbone.architecture={self._architecture} takes one input size, and failed at "
                f"{image.shape[-2]}x{image.shape[-1]} px: {error}\n"
                f"Train with +backbone.options.img_size={image.shape[-1]} and crop=1."
            ) from error
        if getattr(self.net, "output_fmt", None) == "NHWC":
            return [feature_map.permute(0, 3, 1, 2) for feature_map in feature_maps]
        return list(feature_maps)

    def to_timm_keys(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Convert a whole model's keys to the feature extractor's, and drop the layers that the extractor omits."""
        with torch.device("meta"):
            whole_model = create_timm_model(self._architecture, self._options)
        if convert_keys := getattr(inspect.getmodule(whole_model), "checkpoint_filter_fn", None):
            state = convert_keys(state, whole_model)
        # timm's feature extractors put the model under "model" or "body", or flatten "stages.0" to "stages_0".
        extractor_keys = {_flatten_key(key): key for key in self.net.state_dict()}
        omitted_keys = {key for key in whole_model.state_dict() if _flatten_key(key) not in extractor_keys}
        return {
            extractor_keys.get(_flatten_key(key), key): tensor
            for key, tensor in state.items()
            if key not in omitted_keys
        }


def _flatten_key(key: str) -> str:
    return re.sub(r"^(model|body)\.", "", key).replace(".", "_")
