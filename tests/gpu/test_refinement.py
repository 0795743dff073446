import numpy as np
import pytest

from lowlevel_seg.refine import Refiner
from tests.support.images import generate_image
from tests.support.sam import build_seeded_sam, generate_probabilities


def run_refiner(device, ablation):
    refiner = Refiner.preset("sam_paper", sam=build_seeded_sam().to(device), area=0.5, anchors=150)
    return refiner(generate_image(size=(200, 90)), generate_probabilities((90, 200), 5), ablation)


@pytest.mark.parametrize("ablation", [False, True])
def test_refiner_on_cuda_matches_cpu(ablation):
    expected = run_refiner("cpu", ablation)
    actual = run_refiner("cuda", ablation)
    assert np.mean(expected.labels != expected.before) > 0.05
    for row_name, expected_labels in expected.rows.items():
        assert np.mean(actual.rows[row_name] == expected_labels) > 0.999, row_name
