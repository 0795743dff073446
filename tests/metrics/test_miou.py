"""`MeanIoU`, against scikit-learn, `Scorer` and analytically derived scores."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import jaccard_score

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.metrics import MeanIoU, Scorer
from tests.support.metric_inputs import compute_score, create_row_mask


def generate_class_ids(seed):
    rng = np.random.default_rng(seed)
    predictions = rng.choice([0, 2, 5], (2, 6, 6))
    masks = rng.choice([0, 1, 2, IGNORE_INDEX], (2, 6, 6))
    return torch.tensor(predictions), torch.tensor(masks)


@given(st.integers(0, 2**32))
def test_mean_iou_matches_scikit_learn(seed):
    predictions, masks = generate_class_ids(seed)
    is_annotated = masks != IGNORE_INDEX
    expected = jaccard_score(masks[is_annotated], predictions[is_annotated], average="macro")
    assert MeanIoU(7)(predictions, masks).item() == pytest.approx(expected)


def test_mean_iou_matches_scorer():
    predictions, masks = generate_class_ids(0)
    scorer = Scorer(["miou", "iou"], ["standard"], classes=list("abcdefg"))
    scorer.update(predictions, masks)
    metric = MeanIoU(7)
    actual = [compute_score(metric, predictions, masks), *metric.compute_per_class()]
    assert actual == list(scorer.compute()["standard"].values())


def test_mean_iou_excludes_absent_classes_and_ignored_pixels():
    predictions = (3 + 4 * create_row_mask(4)).long()[None]
    masks = predictions.clone()
    masks[0, :, :2] = IGNORE_INDEX
    metric = MeanIoU(18)
    assert compute_score(metric, predictions, masks) == 1
    assert metric.compute_per_class() == [1 if class_id in (3, 7) else None for class_id in range(18)]


def test_mean_iou_is_none_if_every_pixel_is_ignored():
    metric = MeanIoU(3)
    metric.update(torch.zeros(1, 4, 4, dtype=torch.long), torch.full((1, 4, 4), IGNORE_INDEX))
    assert metric.compute() is None
