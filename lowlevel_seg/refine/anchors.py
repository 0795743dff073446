"""Finds a prediction's high-entropy regions (Equations 1 and 2), and samples SAM's point prompts in them."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray


def compute_normalized_entropy(probabilities: NDArray[Any]) -> NDArray[np.float32]:
    """Compute the entropy (H, W) of probabilities (C, H, W), as a fraction of its maximum log(C)."""
    entropy = np.zeros(probabilities.shape[1:], np.float32)
    for channel in probabilities:
        entropy -= channel * np.log(np.maximum(channel, np.float32(1e-30)))
    return entropy / np.float32(math.log(len(probabilities)))


def find_uncertain_regions(entropy: NDArray[np.float32], window_size: int, threshold: float) -> NDArray[np.bool_]:
    """Threshold the local mean entropy. Averaging suppresses the thin high-entropy line along every boundary."""
    return cv2.blur(entropy, (window_size, window_size), borderType=cv2.BORDER_CONSTANT) >= threshold


def sample_anchors(regions: NDArray[np.bool_], max_count: int, seed: int) -> NDArray[np.int64]:
    """Sample up to `max_count` distinct pixels of `regions`, as (x, y) coordinates (N, 2)."""
    candidate_indices = np.flatnonzero(regions)
    rng = np.random.default_rng(seed)
    indices = rng.choice(candidate_indices, min(max_count, len(candidate_indices)), replace=False)
    rows, columns = np.unravel_index(indices, regions.shape)
    return np.stack([columns, rows], 1)
