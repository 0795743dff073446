"""Merging, on images of one row. A proposal is a pair of a mask and its score."""

import numpy as np
import torch

from lowlevel_seg.refine import Refiner
from lowlevel_seg.refine.fusion import MaskFilter, MaskMerger, MergeRule, Proposals

FULL_BOX = (slice(None), slice(None))


def merge_masks(labels, proposals, mask_filter=None, prefer_smallest=True, balance=0):
    """Merge the proposals singly and as one chunk, and return the labels, which must be equal."""
    rules = {"rule": MergeRule(mask_filter or MaskFilter(), prefer_smallest)}
    masks = torch.tensor([[mask] for mask, _ in proposals], dtype=torch.bool)
    scores = torch.tensor([score for _, score in proposals], dtype=torch.float64)
    results = []
    for chunk_size in (1, len(proposals)):
        merger = MaskMerger(np.array([labels], np.uint8), rules, balance, torch.device("cpu"))
        for chunk in zip(masks.split(chunk_size), scores.split(chunk_size), strict=True):
            merger.add_masks(Proposals(FULL_BOX, *chunk))
        results.append(merger.get_labels("rule")[0].tolist())
    assert results[0] == results[1]
    return results[0]


def test_merger_prefers_smallest_mask():
    labels = [0, 0, 0, 0, 1, 1, 0]
    small_proposal = ([0, 0, 0, 0, 1, 1, 1], 1)
    large_proposal = ([1] * 7, 1)
    assert merge_masks(labels, [small_proposal, large_proposal]) == [0, 0, 0, 0, 1, 1, 1]
    assert merge_masks(labels, [large_proposal, small_proposal]) == [0, 0, 0, 0, 1, 1, 1]
    assert merge_masks(labels, [small_proposal, large_proposal], prefer_smallest=False) == [0] * 7


def test_merger_votes_on_unrefined_labels():
    # The large mask relabels both 2s as 0. A vote on that result would assign class 0 to the small mask too.
    proposals = [([1, 1, 1, 1, 1, 0], 1), ([0, 0, 0, 1, 1, 1], 1)]
    assert merge_masks([0, 0, 0, 2, 2, 1], proposals) == [0, 0, 0, 2, 2, 2]


def test_merger_balanced_vote_preserves_rare_class():
    # The mask covers 2 of class 1's 2 pixels and 3 of class 0's 48, so the votes are 2 / 3**0.5 and 3 / 7.
    labels = [1, 0, 1] + [0] * 47
    mask = [1] * 5 + [0] * 45
    assert merge_masks(labels, [(mask, 1)]) == [0] * 50
    assert merge_masks(labels, [(mask, 1)], balance=Refiner.preset().config.balance) == mask


def test_merger_never_assigns_class_absent_from_mask():
    labels = [1, 0, 1] + [0] * 47
    assert merge_masks(labels, [([0] * 45 + [1] * 5, 1)], balance=1) == labels


def test_mask_filter_bounds_are_exclusive():
    labels = [1, 1, 0]
    mask = [1, 1, 1]
    assert merge_masks(labels, [(mask, 0.7)], MaskFilter(0.7, 4)) == labels
    assert merge_masks(labels, [(mask, 1.1)], MaskFilter(0.7, 3)) == labels
    assert merge_masks(labels, [(mask, 1.1), ([0, 0, 0], 1)], MaskFilter(0.7, 4)) == [1, 1, 1]
