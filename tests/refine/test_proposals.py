import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lowlevel_seg.refine.anchors import sample_anchors
from lowlevel_seg.refine.fusion import MaskFilter
from lowlevel_seg.refine.proposals import Proposer
from scripts.bench.sam_baseline import predict_reference_masks
from tests.support.images import generate_image
from tests.support.sam import build_seeded_sam


@settings(max_examples=8)
@given(st.integers(9, 300), st.integers(9, 300), st.integers(0, 99))
def test_proposer_matches_sam_predictor(width, height, seed):
    sam = build_seeded_sam(seed)
    image = np.asarray(generate_image(seed, (width, height)))
    anchors = sample_anchors(np.ones((height, width), bool), 8, seed)
    remaining_proposals = list(Proposer(sam)(image, anchors, MaskFilter()))
    for expected, score in predict_reference_masks(sam, image, anchors):
        actual = np.zeros_like(expected)
        # The proposer omits empty masks, so the score identifies the next one.
        if remaining_proposals and remaining_proposals[0].scores.item() == pytest.approx(score, abs=2e-6):
            proposal = remaining_proposals.pop(0)
            actual[proposal.box] = proposal.masks[0]
        assert np.count_nonzero(actual != expected) <= 1 + expected.size // 2000
    assert not remaining_proposals
