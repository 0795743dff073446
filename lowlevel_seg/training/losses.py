"""Loss functions, all of which exclude the pixels whose target is `IGNORE_INDEX`.

Binary losses take logits and a float target, both (B, 1, H, W). They run in CUDA graphs, so they weight excluded
pixels by 0 instead of indexing or branching. Multi-class losses take logits (B, C, H, W) and class IDs (B, H, W).
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from lowlevel_seg.acceleration.graphed_loss import LossFunction
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.errors import InputError
from lowlevel_seg.plugins import import_target
from lowlevel_seg.task_types import TaskType

# U2PL keeps 100,000 pixels of two 769 px crops. That fixed number would keep every pixel of small ones.
_OHEM_MIN_FRACTION = 100_000 / (2 * 769**2)
_OHEM_MAX_PROBABILITY = 0.7


class _AnnotatedTarget(NamedTuple):
    values: Tensor  # 0 on void pixels
    weights: Tensor  # 0 on void pixels, otherwise 1
    fraction: Tensor  # of pixels that are not void; dividing by it turns a mean over all pixels into one over those


def _separate_void(target: Tensor) -> _AnnotatedTarget:
    is_annotated = target != IGNORE_INDEX
    weights = is_annotated.to(target.dtype)
    fraction = is_annotated.count_nonzero().clamp_min(1).to(target.dtype) / target.numel()
    return _AnnotatedTarget(target * weights, weights, fraction)


def _compute_annotated_bce(logits: Tensor, target: _AnnotatedTarget) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, target.values, target.weights) / target.fraction


def bce(logits: Tensor, target: Tensor) -> Tensor:
    """Compute the binary cross-entropy."""
    return _compute_annotated_bce(logits, _separate_void(target))


def balanced_bce(logits: Tensor, target: Tensor) -> Tensor:
    """Compute BCE with each class weighted by the other's fraction of the batch.

    A single-class batch would have zero weight, so it gets plain BCE.
    """
    annotated = _separate_void(target)
    foreground_fraction = annotated.values.mean() / annotated.fraction
    has_both_classes = (foreground_fraction > 0) & (foreground_fraction < 1)
    class_weights = torch.lerp(foreground_fraction, 1 - foreground_fraction, annotated.values)
    weights = torch.where(has_both_classes, class_weights, 1.0)
    return _compute_annotated_bce(logits, annotated._replace(weights=weights * annotated.weights))


def bce_iou(logits: Tensor, target: Tensor) -> Tensor:
    """Compute BCE plus the soft IoU loss."""
    annotated = _separate_void(target)
    bce_loss = _compute_annotated_bce(logits, annotated)
    return bce_loss + 1 - _soft_iou(logits.sigmoid() * annotated.weights, annotated.values)


def bce_iou_mae(logits: Tensor, target: Tensor) -> Tensor:
    """Compute BCE / 5 plus the soft IoU loss plus MAE.

    Where labels are noisy, BCE favors intermediate probabilities and the other terms confident ones. Some BCE stays,
    since their gradients vanish on a pixel that is confidently wrong.
    """
    annotated = _separate_void(target)
    probabilities = logits.sigmoid() * annotated.weights
    bce_and_iou = _compute_annotated_bce(logits, annotated) / 5 + 1 - _soft_iou(probabilities, annotated.values)
    return bce_and_iou + F.l1_loss(probabilities, annotated.values) / annotated.fraction


def _soft_iou(probabilities: Tensor, target: Tensor) -> Tensor:
    intersection = (probabilities * target).sum((1, 2, 3))
    union = (probabilities + target).sum((1, 2, 3)) - intersection
    # The lower bound matters only for an empty mask whose prediction has underflowed to zero.
    return (intersection / union.clamp_min(1e-6)).mean()


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute the mean cross-entropy, which is 0 and not NaN if every pixel is ignored."""
    return F.cross_entropy(logits, labels, ignore_index=IGNORE_INDEX, reduction="sum") / (
        labels != IGNORE_INDEX
    ).sum().clamp_min(1)


def ohem(logits: Tensor, labels: Tensor) -> Tensor:
    """Compute cross-entropy with online hard example mining: on pixels whose true class has low probability."""
    losses = F.cross_entropy(logits, labels, ignore_index=IGNORE_INDEX, reduction="none").flatten()
    min_count = max(1, round(_OHEM_MIN_FRACTION * len(losses)))
    threshold = losses.detach().kthvalue(len(losses) - min_count + 1).values  # Ignored pixels have a loss of 0.
    threshold = threshold.clamp_max(-math.log(_OHEM_MAX_PROBABILITY))
    is_kept = (labels.flatten() != IGNORE_INDEX) & (losses >= threshold)
    return (losses * is_kept).sum() / is_kept.sum().clamp_min(1)


BINARY_LOSSES: dict[str, LossFunction] = {loss.__name__: loss for loss in (bce, balanced_bce, bce_iou, bce_iou_mae)}
MULTICLASS_LOSSES: dict[str, LossFunction] = {loss.__name__: loss for loss in (ohem, cross_entropy)}
_LOSSES_BY_TASK_TYPE = {"binary": BINARY_LOSSES, "multiclass": MULTICLASS_LOSSES}


def get_loss(name: str, task_type: TaskType) -> LossFunction:
    """Return the built-in loss `name` of `task_type`, or the function that a dotted `name` refers to."""
    if "." in name:
        loss = import_target(name)
        if not callable(loss) or isinstance(loss, type):
            raise InputError(f"loss={name} is not a function. Give one that maps logits and a target to a scalar.")
        return loss
    losses = _LOSSES_BY_TASK_TYPE[task_type.name]
    if name not in losses:
        raise InputError(
            f"loss={name} is not a loss of {task_type.name} tasks. Choose one of: {', '.join(losses)}; "
            "or give your own as module.function."
        )
    return losses[name]
