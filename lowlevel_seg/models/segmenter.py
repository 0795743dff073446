"""The complete model: a backbone, a tuner and a decoder."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.models.backbones.attention import add_deltas
from lowlevel_seg.models.backbones.base import Backbone
from lowlevel_seg.models.backbones.weights import find_mismatched_keys
from lowlevel_seg.models.base import Decoder, Tuner
from lowlevel_seg.models.layers import resize_feature_map
from lowlevel_seg.models.tuners.baselines import DecoderOnly
from lowlevel_seg.models.tuners.lora import LoRA


class Segmenter(nn.Module):
    """Computes `decoder(backbone(image, tuner), image)` for images of any size.

    Args:
        backbone: The feature extractor, which is frozen in place unless `tuner.trains_backbone` is set.
        tuner: A tuner built for `backbone.stages`.
        decoder: A decoder built for `backbone.feature_widths`.
    """

    def __init__(self, backbone: Backbone, tuner: Tuner, decoder: Decoder) -> None:
        super().__init__()
        self.backbone = backbone.requires_grad_(tuner.trains_backbone)
        self.tuner = tuner
        self.decoder = decoder
        self.train()  # Puts a frozen ResNet in eval mode, which preserves its BatchNorm statistics.

    def forward(self, image: Tensor) -> Tensor:
        """Segment a batch of images.

        Args:
            image: RGB (B, 3, H, W), as uint8 or as floats in [0, 1].

        Returns:
            Float logits (B, classes, H, W), with one class for a binary task.
        """
        return self.segment_normalized(self._normalize_image(image))

    def segment_normalized(self, image: Tensor) -> Tensor:
        """Map an already normalized image (B, 3, H, W) to logits (B, classes, H, W)."""
        height, width = image.shape[-2:]
        image = self._pad_image(image)
        logits = self.decoder(self.backbone(image, self.tuner), image)
        return resize_feature_map(logits, image.shape[-2:])[..., :height, :width]

    def preprocess(self, image: Tensor) -> Tensor:
        """Prepare the backbone's input as `forward` does, for callers that run the components themselves.

        Args:
            image: RGB (B, 3, H, W), as uint8 or as floats in [0, 1].

        Returns:
            The normalized image (B, 3, H', W'), padded at the bottom and right to `backbone.size_multiple`.
        """
        return self._pad_image(self._normalize_image(image))

    def _normalize_image(self, image: Tensor) -> Tensor:
        return self.backbone.normalize(image / 255 if image.dtype == torch.uint8 else image)

    def _pad_image(self, image: Tensor) -> Tensor:
        # Padding to whole patches preserves the pixel-level artifacts that resampling would blur.
        bottom_padding = -image.shape[-2] % self.backbone.size_multiple
        right_padding = -image.shape[-1] % self.backbone.size_multiple
        if bottom_padding or right_padding:
            image = F.pad(image, (0, right_padding, 0, bottom_padding), mode="replicate")
        return image.contiguous(memory_format=torch.channels_last)

    @torch.no_grad()
    def merge_tuner(self) -> None:
        """Add LoRA's updates to the backbone's weights, for inference. Other tuners cannot be merged, and remain."""
        if type(self.tuner) is not LoRA:
            return
        for projections, deltas in zip(self.backbone.get_projections(), self.tuner.compute_deltas(), strict=True):
            for projection_names, layer in projections.items():
                layer.weight.data = add_deltas(layer.weight, projection_names, deltas)
        self.tuner = DecoderOnly(self.backbone.stages)

    @property
    def stores_backbone(self) -> bool:
        """Whether the model file must contain the backbone's weights, because they are trained or random."""
        return self.tuner.trains_backbone or not self.backbone.is_pretrained

    @property
    def frozen_fingerprint(self) -> str | None:
        """The fingerprint of the pretrained weights that the model file omits, or None if it omits none."""
        return None if self.stores_backbone else self.backbone.fingerprint

    def get_stored_state_dict(self) -> dict[str, Tensor]:
        """Return the tensors to store: all except those of a frozen, pretrained backbone."""
        state = self.state_dict()
        return {key: state[key] for key in state if self.stores_backbone or not key.startswith("backbone.")}

    def load_stored_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Load a result of `get_stored_state_dict`.

        Raises:
            InputError: If any key or shape differs, since a partial match would silently leave layers untrained.
                The message is a clause, to which the caller adds the file name.
        """
        mismatched_keys = find_mismatched_keys(self.get_stored_state_dict(), state)
        if mismatched_keys:
            raise InputError(f"its tensors do not fit the model ({format_truncated_list(mismatched_keys, 3)})")
        self.load_state_dict(state, strict=False)

    def count_parameters(self) -> dict[str, int]:
        """Return the parameter counts under the keys "backbone", "tuner", "decoder" and "trainable"."""
        counts = {}
        for name, component in self.named_children():
            counts[name] = sum(parameter.numel() for parameter in component.parameters())
        counts["trainable"] = sum(parameter.numel() for parameter in self.parameters() if parameter.requires_grad)
        return counts
