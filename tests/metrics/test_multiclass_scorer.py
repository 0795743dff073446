"""`Scorer` with class IDs, against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import jaccard_score

from lowlevel_seg.metrics import Scorer


@given(st.integers(2, 6), st.integers(0, 99))
def test_scorer_iou_matches_scikit_learn_over_all_pixels(class_count, seed):
    rng = np.random.default_rng(seed)
    masks = [rng.choice([*range(class_count), 255], shape).astype(np.uint8) for shape in ((5, 9), (12, 4), (3, 3))]
    predictions = [rng.integers(class_count, size=mask.shape) for mask in masks]
    scorer = Scorer(["miou", "iou"], classes=[*map(str, range(class_count)), "absent"])
    scorer.update(predictions, masks)
    scores = scorer.compute()

    target_ids = np.concatenate(masks, axis=None)
    predicted_ids = np.concatenate(predictions, axis=None)
    is_valid = target_ids != 255
    expected_ious = jaccard_score(target_ids[is_valid], predicted_ids[is_valid], average=None)
    assert list(scores["standard"].values()) == pytest.approx([expected_ious.mean(), *expected_ious, None])
    assert scores["paper"] == scores["standard"]
