import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lowlevel_seg.refine.anchors import compute_normalized_entropy, find_uncertain_regions, sample_anchors
from tests.support.sam import encode_one_hot, generate_probabilities


@given(st.integers(2, 20), st.integers(0, 99))
def test_normalized_entropy_matches_scipy(class_count, seed):
    probabilities = generate_probabilities((5, 7), class_count, seed)
    probabilities[:, 0] = encode_one_hot(np.zeros(7, int), class_count)
    expected = stats.entropy(probabilities, base=class_count)
    np.testing.assert_allclose(compute_normalized_entropy(probabilities), expected, atol=1e-5)


def test_sample_anchors_returns_each_pixel_of_small_region_once():
    entropy = np.pad(np.ones((6, 9), np.float32), ((2, 0), (10, 1)))
    anchors = sample_anchors(find_uncertain_regions(entropy, 3, 0.99), 1000, 0)
    assert sorted(anchors.tolist()) == [[x, y] for x in range(11, 18) for y in range(3, 7)]


def test_sample_anchors_is_determined_by_seed():
    regions = np.ones((4, 7), bool)
    expected = sample_anchors(regions, 5, seed=0).tolist()
    assert sample_anchors(regions, 5, seed=0).tolist() == expected
    assert sample_anchors(regions, 5, seed=1).tolist() != expected
