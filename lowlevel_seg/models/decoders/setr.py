"""SETR's progressive upsampling head (Table 10)."""

from collections.abc import Sequence

from pydantic import PositiveInt
from timm.layers import LayerNorm2d
from torch import Tensor, nn
from torch.nn import functional as F

from lowlevel_seg.models.base import Decoder, validate_arguments
from lowlevel_seg.models.layers import build_conv_norm_relu


class SetrDecoder(Decoder):
    """Upsamples the deepest feature map 16 times, in four steps.

    Args:
        feature_widths: Channels of each feature map, shallowest first.
        width: Channels of each step.
        classes: Output channels: 1 for a binary task.
    """

    @validate_arguments
    def __init__(self, feature_widths: Sequence[int], width: PositiveInt = 256, classes: PositiveInt = 1) -> None:
        super().__init__()
        self.norm = LayerNorm2d(feature_widths[-1])
        input_widths = (feature_widths[-1], width, width, width)
        self.steps = nn.ModuleList(build_conv_norm_relu(in_channels, width, bias=True) for in_channels in input_widths)
        self.classify = nn.Conv2d(width, classes, 1)
        self.hidden_width = width

    def hidden(self, features: Sequence[Tensor], image: Tensor) -> Tensor:
        first_step, *remaining_steps = self.steps
        x = first_step(self.norm(features[-1]))
        for step in remaining_steps:
            x = step(_upsample_2x(x))
        return x

    def logits(self, hidden: Tensor) -> Tensor:
        return _upsample_2x(self.classify(hidden))


def _upsample_2x(feature_map: Tensor) -> Tensor:
    return F.interpolate(feature_map, scale_factor=2.0, mode="bilinear")
