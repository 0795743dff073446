"""Training objectives: the loss of a batch, with any layers that only training needs."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlevel_seg.acceleration.graphed_loss import GraphedLoss, LossFunction
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.models import Segmenter
from lowlevel_seg.models.layers import build_conv_norm_relu, resize_feature_map

T = TypeVar("T")

_AUXILIARY_WEIGHT = 0.4
_MAX_AUXILIARY_CHANNELS = 256


class LossOutput(NamedTuple):
    """The loss to minimize, and scalars that each get a column in `log.csv`."""

    loss: Tensor
    logged_values: dict[str, Tensor]


class Objective(nn.Module):
    """Applies one loss to the segmenter's logits."""

    def __init__(self, loss: LossFunction, use_cuda_graph: bool = False) -> None:
        super().__init__()
        self.loss = loss
        self.use_cuda_graph = use_cuda_graph
        self._graphed_loss: GraphedLoss | None = None

    def forward(self, segmenter: Segmenter, batch: Any, progress: float) -> LossOutput:
        """Compute the loss of `batch`. `progress` is the fraction of the epochs that have finished."""
        if not (self.use_cuda_graph and batch.images.is_cuda):
            return LossOutput(self.loss(segmenter(batch.images).float(), batch.masks.float()), {})
        if self._graphed_loss is None:
            autocast_dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None
            self._graphed_loss = GraphedLoss(segmenter, self.loss, autocast_dtype)
        return LossOutput(self._graphed_loss(batch.images, batch.masks), {})

    def release_cuda_graphs(self) -> None:
        """Free the graphs' memory. They are invalid once the model leaves the device."""
        self._graphed_loss = None

    def on_optimizer_step_end(self, segmenter: Segmenter, step_count: int) -> None:
        """Update any state that follows the weights. `step_count` includes the step that just ended."""

    def get_inference_model(self, segmenter: Segmenter) -> Segmenter:
        """Return the model to score and to save."""
        return segmenter


class AuxiliaryHeadObjective(Objective):
    """Applies a multi-class loss to the logits, and to an auxiliary head on the penultimate feature map."""

    def __init__(self, loss: LossFunction, segmenter: Segmenter, class_count: int) -> None:
        super().__init__(loss)
        in_channels = _get_penultimate(segmenter.backbone.feature_widths)
        hidden_channels = min(_MAX_AUXILIARY_CHANNELS, segmenter.decoder.hidden_width)
        self.auxiliary = nn.Sequential(
            build_conv_norm_relu(in_channels, hidden_channels),
            nn.Dropout2d(0.1),
            nn.Conv2d(hidden_channels, class_count, 1),
        )

    def forward(self, segmenter: Segmenter, batch: Any, progress: float) -> LossOutput:
        images = segmenter.preprocess(batch.images)
        features = segmenter.backbone(images, segmenter.tuner)
        logits = segmenter.decoder(features, images)
        return LossOutput(self.compute_supervised_loss(logits, features, pad_labels(batch.masks, images)), {})

    def compute_supervised_loss(self, logits: Tensor, features: Sequence[Tensor], labels: Tensor) -> Tensor:
        """Compute both heads' loss on the first B images of the batch, for `labels` (B, H, W)."""
        labelled_count = len(labels)
        main_logits = logits[:labelled_count]
        auxiliary_logits = self.auxiliary(_get_penultimate(features)[:labelled_count])
        main_loss = self.loss(upsample_logits(main_logits, labels), labels)
        auxiliary_loss = self.loss(upsample_logits(auxiliary_logits, labels), labels)
        return main_loss + _AUXILIARY_WEIGHT * auxiliary_loss


def upsample_logits(logits: Tensor, reference: Tensor) -> Tensor:
    """Resize `logits` (B, C, h, w) to the last two dimensions of `reference`, in float32."""
    return resize_feature_map(logits.float().contiguous(), reference.shape[-2:])


def pad_labels(masks: Tensor, images: Tensor) -> Tensor:
    """Convert `masks` (B, 1, h, w) to labels (B, H, W) for `images`, which were padded to whole patches."""
    bottom = images.shape[-2] - masks.shape[-2]
    right = images.shape[-1] - masks.shape[-1]
    return F.pad(masks[:, 0].long(), (0, right, 0, bottom), value=IGNORE_INDEX)


def _get_penultimate(items: Sequence[T]) -> T:
    return items[-2] if len(items) > 1 else items[0]
