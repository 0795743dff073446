"""SegFormer's all-MLP head, reordered so that it fuses before it upsamples."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from lowlevel_seg.models.base import Decoder, validate_arguments
from lowlevel_seg.models.layers import build_interpolation_matrix


class SegFormerDecoder(Decoder):
    """Projects each stage, upsamples, concatenates and fuses, all of which is linear.

    Multiplying each slice of the fusion weight into its stage's projection gives the same function of the same
    parameters, for 0.7 instead of 19 GMAC per image at 352 px.

    Args:
        feature_widths: Channels of each feature map, shallowest first.
        width: Channels of the projections and of the fused feature map.
        classes: Output channels: 1 for a binary task.
    """

    @validate_arguments
    def __init__(self, feature_widths: Sequence[int], width: PositiveInt = 768, classes: PositiveInt = 1) -> None:
        super().__init__()
        self.hidden_width = width
        self.project = nn.ModuleList(nn.Linear(feature_width, width) for feature_width in feature_widths)
        self.fuse = nn.Linear(width * len(feature_widths), width, bias=False)
        self.norm = nn.BatchNorm2d(width)
        self.dropout = nn.Dropout(0.1)
        self.classify = nn.Linear(width, classes)
        nn.init.kaiming_normal_(self.fuse.weight, mode="fan_out")

    def hidden(self, features: Sequence[Tensor], image: Tensor) -> Tensor:
        # The published head concatenates the deepest stage first.
        fusion_weights = reversed(self.fuse.weight.chunk(len(features), 1))
        fine_map, *coarse_maps = map(_project_and_fuse, features, self.project, fusion_weights)
        fused_map = _upsample_and_add(fine_map, coarse_maps)
        return self.norm(fused_map.permute(0, 3, 1, 2)).relu_()

    def logits(self, hidden: Tensor) -> Tensor:
        hidden = hidden.permute(0, 2, 3, 1)
        logits = self._classify_with_dropout(hidden) if self.training else self.classify(hidden)
        return logits.permute(0, 3, 1, 2)

    def _classify_with_dropout(self, hidden: Tensor) -> Tensor:
        """Map (B, h, w, width) to (B, h, w, classes), with channel dropout."""
        # Masking a per-image copy of the weight saves a pass over the feature map.
        channel_masks = self.dropout(torch.ones_like(hidden[:, :1, 0]))
        weights = channel_masks * self.classify.weight  # (B, classes, width)
        # Applying every copy to every image and keeping the diagonal is three times as fast as a batched product.
        pairwise_logits = F.linear(hidden, weights.flatten(0, 1)).unflatten(-1, weights.shape[:2])
        return pairwise_logits.diagonal(dim1=0, dim2=3).permute(3, 0, 1, 2) + self.classify.bias


def _project_and_fuse(feature_map: Tensor, projection: nn.Module, fusion_weight: Tensor) -> Tensor:
    weight = fusion_weight @ projection.get_parameter("weight")
    bias = fusion_weight @ projection.get_parameter("bias")
    return F.linear(feature_map.permute(0, 2, 3, 1), weight, bias)


def _upsample_and_add(fine_map: Tensor, coarse_maps: Sequence[Tensor]) -> Tensor:
    """Sum maps (B, h, w, C) at the size of `fine_map`. One matrix product resizes all heights and adds the results."""
    if not coarse_maps:
        return fine_map
    height, width = fine_map.shape[1:3]
    full_width_rows = torch.cat(
        [build_interpolation_matrix(coarse.shape[2], width, coarse) @ coarse for coarse in coarse_maps], 1
    )
    row_matrix = torch.cat([build_interpolation_matrix(coarse.shape[1], height, coarse) for coarse in coarse_maps], 1)
    total = fine_map.flatten(2).baddbmm(row_matrix.expand(fine_map.shape[0], -1, -1), full_width_rows.flatten(2))
    return total.unflatten(2, (width, -1))
