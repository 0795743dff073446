"""The binary losses ignore void pixels."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.training.losses import BINARY_LOSSES


def compute_reference_loss(name, logits, target):
    """Compute the named loss for a target without void."""
    if name == "balanced_bce":
        foreground_fraction = target.mean()
        weights = None
        if 0 < foreground_fraction < 1:
            weights = torch.lerp(foreground_fraction, 1 - foreground_fraction, target)
        return F.binary_cross_entropy_with_logits(logits, target, weights)
    bce = F.binary_cross_entropy_with_logits(logits, target)
    probabilities = logits.sigmoid()
    intersection = (probabilities * target).sum((1, 2, 3))
    iou = (intersection / ((probabilities + target).sum((1, 2, 3)) - intersection)).mean()
    losses = {"bce": bce, "bce_iou": bce + 1 - iou, "bce_iou_mae": bce / 5 + 1 - iou + F.l1_loss(probabilities, target)}
    return losses[name]


def pair_with_gradient(loss, logits):
    return loss, torch.autograd.grad(loss, logits)[0]


@pytest.mark.parametrize("name", BINARY_LOSSES)
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32), width=st.integers(1, 40), foreground_fraction=st.sampled_from([0, 0.2, 0.7, 1]))
def test_binary_loss_equals_reference_without_void_pixels(name, seed, width, foreground_fraction):
    torch.manual_seed(seed)
    logits = torch.randn(3, 1, 7, width + 5, requires_grad=True)
    target = (torch.rand(logits.shape) < foreground_fraction).float()

    expected = pair_with_gradient(compute_reference_loss(name, logits, target), logits)
    actual = pair_with_gradient(BINARY_LOSSES[name](logits, target), logits)
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)

    target[..., width:] = IGNORE_INDEX
    expected = pair_with_gradient(compute_reference_loss(name, logits[..., :width], target[..., :width]), logits)
    actual = pair_with_gradient(BINARY_LOSSES[name](logits, target), logits)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("name", BINARY_LOSSES)
def test_binary_loss_has_zero_gradient_for_all_void_batch(name):
    logits = torch.randn(2, 1, 4, 4, requires_grad=True)
    loss, gradient = pair_with_gradient(BINARY_LOSSES[name](logits, torch.full_like(logits, IGNORE_INDEX)), logits)
    assert loss.isfinite()
    assert not gradient.any()


@pytest.mark.parametrize("name", BINARY_LOSSES)
def test_binary_loss_reads_no_values_on_host(name):
    """Meta tensors have no data, so `item`, a branch on a value or a data-dependent shape would raise."""
    logits = torch.empty(2, 1, 4, 4, device="meta")
    assert BINARY_LOSSES[name](logits, torch.empty_like(logits)).shape == ()
