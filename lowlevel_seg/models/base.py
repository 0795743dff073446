"""The interfaces between backbones, tuners and decoders.

Shapes use B for the batch size, C for channels, N for tokens, (H, W) for the image and (h, w) for a feature map.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import ClassVar, NamedTuple

from pydantic import ConfigDict, validate_call
from torch import Tensor, nn

from lowlevel_seg.errors import InputError

#: Validates a constructor's arguments against their annotations, since they come from configs and model files.
validate_arguments = validate_call(config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))

PROJECTION_NAMES = ("query", "key", "value")


class Stage(NamedTuple):
    """A patch embedding and the transformer blocks that follow it. A plain ViT has one stage.

    A later stage's patch embedding is the layer that downsamples: Swin's patch merging, or Hiera's pooling block.

    Attributes:
        width: Number of channels C in every block.
        depth: Number of blocks.
        kernel: Kernel size of the patch embedding's convolution.
        stride: Stride of that convolution, relative to the previous stage.
        padding: Padding of that convolution.
        normed: Whether the patch embedding ends in a LayerNorm.
    """

    width: int
    depth: int
    kernel: int
    stride: int
    padding: int
    normed: bool


class Edit(NamedTuple):
    """A tuner's modifications to one block. `Edit()` leaves the block unchanged.

    Attributes:
        prompt: (B, N, C), added to the block's patch tokens, but not to class or register tokens.
        tokens: (T, C), extra tokens that attention uses only as keys and values.
        branch: Maps the tokens (B, N, C) that leave attention to a residual of the same shape, parallel to the MLP.
        deltas: One (C, C) weight update for each of "query", "key" and "value".
    """

    prompt: Tensor | None = None
    tokens: Tensor | None = None
    branch: Callable[[Tensor], Tensor] | None = None
    deltas: Mapping[str, Tensor] | None = None


class Tuner(nn.Module):
    """Adapts a backbone by generating one `Edit` per block.

    A tuner keeps no state between calls, so one backbone can serve many tuners.

    Args:
        stages: The backbone's stages, shallowest first.

    Attributes:
        trains_backbone: Whether the backbone's parameters are trained, and so stored in the model file.
        edits_blocks: Whether the tuner requires transformer blocks.

    Raises:
        InputError: If `edits_blocks` is set and `stages` is empty.
    """

    trains_backbone: ClassVar[bool] = False
    edits_blocks: ClassVar[bool] = True

    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__()
        if self.edits_blocks and not stages:
            raise InputError(
                f"{type(self).__name__} requires transformer blocks, but this backbone has none. "
                "Set tuner=full or tuner=decoder."
            )
        self.stages = tuple(stages)

    def encode_image(self, image: Tensor) -> Sequence[Tensor | None]:
        """Compute per-stage cue features, once per forward pass.

        Args:
            image: Normalized float image (B, 3, H, W).

        Returns:
            One (B, N, C') tensor or None per stage. The tuner chooses C'.
        """
        return [None] * len(self.stages)

    def generate_edits(self, stage_index: int, embedding: Tensor, cue_features: Tensor | None) -> Iterator[Edit]:
        """Generate the edits for one stage.

        Args:
            stage_index: Index into `stages`.
            embedding: Output (B, N, C) of the stage's patch embedding.
            cue_features: The stage's entry in the result of `encode_image`.

        Returns:
            Exactly one edit per block of the stage, in order.
        """
        return repeat(Edit(), self.stages[stage_index].depth)


class Decoder(nn.Module):
    """Maps a backbone's feature maps to logits.

    The constructor takes the backbone's `feature_widths` first. A decoder for binary tasks only may override
    `forward`. A multi-class decoder takes `classes`, sets `hidden_width` and implements `hidden` and `logits`.

    Attributes:
        hidden_width: Number of channels that `hidden` returns.
    """

    hidden_width: int

    def forward(self, features: Sequence[Tensor], image: Tensor) -> Tensor:
        """Compute logits (B, classes, h, w) at any resolution, from the arguments of `hidden`."""
        return self.logits(self.hidden(features, image))

    def hidden(self, features: Sequence[Tensor], image: Tensor) -> Tensor:
        """Compute the input of the classifier and of U2PL's representation head.

        Args:
            features: Feature maps (B, feature_widths[i], h_i, w_i), shallowest first.
            image: Normalized float image (B, 3, H, W).

        Returns:
            Feature map (B, hidden_width, h, w).
        """
        raise NotImplementedError

    def logits(self, hidden: Tensor) -> Tensor:
        """Classify each position.

        Args:
            hidden: The result (B, hidden_width, h, w) of `hidden`.

        Returns:
            Logits (B, classes, h', w'), which `Segmenter` resizes to the image.
        """
        raise NotImplementedError
