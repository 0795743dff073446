"""A lightweight head for plain ViTs, which recovers edges with a small convolutional stem on the image."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from timm.layers import LayerNorm2d
from torch import Tensor, nn

from lowlevel_seg.models.base import Decoder, validate_arguments
from lowlevel_seg.models.layers import build_conv_norm_relu, resize_feature_map


class LightDecoder(Decoder):
    """Fuses the features at the resolution of the first, then refines them at stride 4.

    Args:
        feature_widths: Channels of each feature map, shallowest first.
        width: Channels of the refined feature map.
        prior: Initial foreground probability. Where foreground is rare, a short run otherwise spends its steps on
            lowering the background's probability, which then stays well above 0.
        classes: Output channels: 1 for a binary task.
    """

    @validate_arguments
    def __init__(
        self,
        feature_widths: Sequence[int],
        width: PositiveInt = 64,
        prior: Annotated[float, Field(gt=0, lt=1)] | None = None,
        classes: PositiveInt = 1,
    ) -> None:
        super().__init__()
        self.norms = nn.ModuleList(LayerNorm2d(feature_width) for feature_width in feature_widths)
        self.fuse = nn.Sequential(
            nn.Conv2d(sum(feature_widths), 2 * width, 1, bias=False),
            nn.BatchNorm2d(2 * width),
            nn.ReLU(inplace=True),
            build_conv_norm_relu(2 * width, width),
        )
        self.stem = nn.Sequential(build_conv_norm_relu(3, 16, stride=2), build_conv_norm_relu(16, 32, stride=2))
        self.refine = nn.Sequential(build_conv_norm_relu(width + 32, width), build_conv_norm_relu(width, width))
        self.classify = nn.Conv2d(width, classes, 1)
        self.hidden_width = width
        if prior is not None:
            nn.init.constant_(self.classify.get_parameter("bias"), math.log(prior / (1 - prior)))

    def hidden(self, features: Sequence[Tensor], image: Tensor) -> Tensor:
        grid = features[0].shape[-2:]
        normalized_maps = [
            resize_feature_map(norm(feature_map), grid) for norm, feature_map in zip(self.norms, features, strict=True)
        ]
        detail_features = self.stem(image)
        semantic_features = resize_feature_map(self.fuse(torch.cat(normalized_maps, 1)), detail_features.shape[-2:])
        return self.refine(torch.cat([semantic_features, detail_features], 1))

    def logits(self, hidden: Tensor) -> Tensor:
        return self.classify(hidden)
