"""Mean IoU as a torchmetrics class."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics.classification import MulticlassConfusionMatrix

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.metrics.functional.multiclass import class_iou, count_intersections_and_unions, mean_iou
from lowlevel_seg.metrics.functional.suite import nan_to_none


class MeanIoU(MulticlassConfusionMatrix):
    """Mean intersection over union, from one confusion matrix over all images. Both protocols are equal.

    `update(preds, target)` takes integer class ids (B, H, W) or float class scores (B, C, H, W), and integer target
    class ids (B, H, W). A class that occurs in neither predictions nor targets is excluded from the mean.

    Args:
        num_classes: The number of classes, C.
        ignore_index: The target value of pixels to exclude, or None.
        **kwargs: Passed to `torchmetrics.classification.MulticlassConfusionMatrix`.
    """

    higher_is_better = True

    def __init__(self, num_classes: int, ignore_index: int | None = IGNORE_INDEX, **kwargs: Any) -> None:
        super().__init__(num_classes, ignore_index, **kwargs)

    def compute(self) -> Tensor | None:  # type: ignore[override]
        """Compute the mean IoU.

        Returns:
            A float64 scalar on the CPU, or None if every pixel was ignored.
        """
        counts = count_intersections_and_unions(self.confmat.numpy(force=True))
        score = nan_to_none(mean_iou(counts))
        return None if score is None else torch.tensor(score, dtype=torch.float64, device="cpu")

    def compute_per_class(self) -> list[float | None]:
        """Compute each class's IoU. In a distributed run, every rank must call it.

        Returns:
            C scores, with None for a class that occurs in neither predictions nor targets.
        """
        with self.sync_context():
            counts = count_intersections_and_unions(self.confmat.numpy(force=True))
        return [nan_to_none(score) for score in class_iou(counts)]
