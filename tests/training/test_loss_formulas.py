"""Losses, against independent implementations."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, mean_absolute_error
from torch.nn import functional as F

from lowlevel_seg.training.losses import bce_iou_mae, ohem

OHEM_THRESHOLD = 0.7
OHEM_MIN_KEPT_FRACTION = 100_000 / (2 * 769**2)  # The paper keeps 100,000 pixels of two 769 px crops.


@given(st.integers(0, 2**32 - 1))
def test_bce_iou_mae_is_weighted_sum_of_its_terms(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.uniform(0.01, 0.99, (3, 20))
    targets = (rng.random((3, 20)) < rng.random()).astype(float)
    intersections = (probabilities * targets).sum(1)
    ious = intersections / (probabilities.sum(1) + targets.sum(1) - intersections)
    bce = log_loss(targets.ravel(), probabilities.ravel(), labels=[0, 1])
    mae = mean_absolute_error(targets.ravel(), probabilities.ravel())

    logits = torch.tensor(probabilities).view(3, 1, 4, 5).logit()
    masks = torch.tensor(targets).view(3, 1, 4, 5)
    assert bce_iou_mae(logits, masks).item() == pytest.approx(0.2 * bce + (1 - ious.mean()) + mae)


@settings(max_examples=30)
@given(st.floats(0, 12), st.floats(0, 1), st.integers(0, 99))
def test_ohem_keeps_hard_pixels_and_at_least_minimum_fraction(logit_margin, ignored_fraction, seed):
    torch.manual_seed(seed)
    labels = torch.randint(3, (2, 20, 20))
    logits = torch.randn(2, 3, 20, 20) + logit_margin * F.one_hot(labels, 3).permute(0, 3, 1, 2)
    is_valid = torch.rand(2, 20, 20) >= ignored_fraction

    target_probabilities = logits.double().softmax(1).gather(1, labels[:, None])[:, 0]
    sorted_probabilities = np.sort(target_probabilities[is_valid].numpy())
    hard_count = np.count_nonzero(sorted_probabilities <= OHEM_THRESHOLD)
    min_kept_count = round(labels.numel() * OHEM_MIN_KEPT_FRACTION)
    kept_probabilities = sorted_probabilities[: max(hard_count, min_kept_count)]
    expected = -np.log(kept_probabilities).mean() if kept_probabilities.size else 0
    assert ohem(logits, labels.masked_fill(~is_valid, 255)).item() == pytest.approx(expected, rel=0.02, abs=1e-6)
