"""Merges SAM's masks into a prediction (Algorithm 1) on their device, chunk by chunk, without storing them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# A key packs a mask's area, reversed index and class. Each pixel keeps the smallest key of the masks that cover it.
_CLASS_COUNT = 2**8
_INDEX_COUNT = 2**20
_UNCOVERED = torch.iinfo(torch.int64).max


class Proposals(NamedTuple):
    """Consecutive masks from SAM, cropped to one box that contains them all."""

    box: tuple[slice, slice]
    masks: Tensor  # bool (M, h, w)
    scores: Tensor  # float64 (M,)


class MaskFilter(NamedTuple):
    """Accepts a mask if its score is above `min_score` and its area in pixels is below `max_area`."""

    min_score: float = -math.inf
    max_area: float = math.inf


class MergeRule(NamedTuple):
    """Which masks to merge, and which one takes precedence where they overlap."""

    mask_filter: MaskFilter
    prefer_smallest: bool  # If False, the last mask takes precedence.


class MaskMerger:
    """Assigns each mask a class by a vote of its pixels in `labels` (H, W), and merges the masks under each named rule.

    A pixel's vote is divided by its class's area in the image to the power `balance`. At 0, it is a majority vote.
    """

    def __init__(
        self, labels: NDArray[np.uint8], rules: Mapping[str, MergeRule], balance: float, device: torch.device
    ) -> None:
        self._rules = rules
        self._labels = torch.from_numpy(labels).to(device)
        self._vote_weights = (self._labels.flatten().bincount().double() + 1) ** -balance
        self._keys = {name: torch.full(labels.shape, _UNCOVERED, device=device) for name in rules}
        self._mask_count = 0

    def add_masks(self, proposals: Proposals) -> None:
        """Merge the next chunk of masks."""
        box, masks, scores = proposals
        class_areas = self._count_classes(masks, self._labels[box])
        areas = class_areas.sum(1)
        indices = self._mask_count + torch.arange(len(masks), device=masks.device)
        self._mask_count += len(masks)
        class_ids = (class_areas * self._vote_weights).argmax(1)
        order_keys = (_INDEX_COUNT - 1 - indices) * _CLASS_COUNT + class_ids
        for name, (mask_filter, prefer_smallest) in self._rules.items():
            keys = order_keys + areas * _INDEX_COUNT * _CLASS_COUNT if prefer_smallest else order_keys
            is_accepted = (scores > mask_filter.min_score) & (areas.double() < mask_filter.max_area)
            if is_accepted.any():
                keys = keys.where(is_accepted, _UNCOVERED)
                pixel_keys = keys[:, None, None].where(masks, _UNCOVERED)
                self._keys[name][box].clamp_(max=pixel_keys[0] if len(masks) == 1 else pixel_keys.amin(0))

    def _count_classes(self, masks: Tensor, labels: Tensor) -> Tensor:
        """Count the pixels (M, classes) of each class under each mask."""
        bin_count = len(self._vote_weights) + 1  # Bin 0 takes the pixels outside the mask.
        bins = masks * (labels + 1)
        return torch.stack([mask_bins.flatten().bincount(minlength=bin_count)[1:] for mask_bins in bins])

    def get_labels(self, rule_name: str) -> NDArray[np.uint8]:
        """Return the merged class ids (H, W). Pixels outside every accepted mask keep their label."""
        keys = self._keys[rule_name]
        return self._labels.where(keys == _UNCOVERED, (keys % _CLASS_COUNT).byte()).numpy(force=True)

    def get_areas(self, rule_name: str) -> NDArray[np.int32]:
        """Return the area of the smallest accepted mask at each pixel, or 0. The rule must set `prefer_smallest`."""
        keys = self._keys[rule_name]
        return (keys.where(keys != _UNCOVERED, 0) // (_INDEX_COUNT * _CLASS_COUNT)).int().numpy(force=True)
