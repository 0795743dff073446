"""ResNets, dilated to a chosen output stride, for DeepLab."""

from typing import Any

from timm.models import resnet
from torch import Tensor

from lowlevel_seg.models.backbones.base import Backbone
from lowlevel_seg.models.base import Tuner, validate_arguments


class ResNetBackbone(Backbone):
    """Returns the output of each of four stages, and has no blocks to edit. See `Backbone` for the arguments."""

    timm_class = resnet.ResNet
    unused_layers = ("fc",)
    stages = ()

    @validate_arguments
    def __init__(self, architecture: str, weights: str, options: dict[str, Any] | None = None) -> None:
        super().__init__(architecture, weights, options)
        self.feature_widths = tuple(stage["num_chs"] for stage in self.net.feature_info[1:])

    def forward(self, image: Tensor, tuner: Tuner) -> list[Tensor]:
        return self.net.forward_intermediates(image, indices=4, intermediates_only=True)
