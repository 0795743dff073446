"""The DeepLabV3+ decoder, in U2PL's variant."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from lowlevel_seg.models.base import Decoder, validate_arguments
from lowlevel_seg.models.layers import build_conv_head, build_conv_norm_relu, resize_feature_map


class DeepLabDecoder(Decoder):
    """Atrous spatial pyramid pooling on the deepest feature map, concatenated with the shallowest.

    Args:
        feature_widths: Channels of each feature map, shallowest first.
        width: Channels of each branch.
        rates: Dilation of each 3x3 branch.
        classes: Output channels: 1 for a binary task.
    """

    @validate_arguments
    def __init__(
        self,
        feature_widths: Sequence[int],
        width: PositiveInt = 256,
        rates: Sequence[PositiveInt] = (12, 24, 36),
        classes: PositiveInt = 1,
    ) -> None:
        super().__init__()
        in_channels = feature_widths[-1]
        self.branches = nn.ModuleList(
            [
                build_conv_norm_relu(in_channels, width, kernel=1),
                *(build_conv_norm_relu(in_channels, width, dilation=rate) for rate in rates),
            ]
        )
        # No BatchNorm: with one value per image and channel, it fails on a batch of one.
        self.pooled = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(in_channels, width, 1), nn.ReLU())
        self.fuse = nn.Sequential(build_conv_norm_relu(width * (len(rates) + 2), width), nn.Dropout2d(0.1))
        self.detail = build_conv_norm_relu(feature_widths[0], width, kernel=1)
        self.hidden_width = 2 * width
        self.classify = build_conv_head(self.hidden_width, width, classes)

    def hidden(self, features: Sequence[Tensor], image: Tensor) -> Tensor:
        pyramid = [branch(features[-1]) for branch in self.branches]
        global_features = self.pooled(features[-1]).expand_as(pyramid[0])
        semantic_features = self.fuse(torch.cat([global_features, *pyramid], 1))
        detail_features = self.detail(features[0])
        return torch.cat([detail_features, resize_feature_map(semantic_features, features[0].shape[-2:])], 1)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.classify(hidden)
