"""The paper's refinement as a plain loop over `SamPredictor`: the baseline for benchmarks and tests."""

from collections.abc import Iterable, Iterator

import numpy as np
from segment_anything import SamPredictor
from segment_anything.modeling import Sam


def predict_reference_masks(sam: Sam, image: np.ndarray, anchors: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Yield three pairs of a bool mask (H, W) and its score for each (x, y) anchor."""
    predictor = SamPredictor(sam)
    predictor.set_image(image)
    for anchor in anchors:
        masks, scores, _ = predictor.predict(anchor[None], np.ones(1))
        yield from zip(masks, scores, strict=True)


def merge_reference_masks(labels: np.ndarray, masks: Iterable[np.ndarray]) -> np.ndarray:
    """Fill each mask, in order, with the most frequent class of its pixels in `labels`."""
    merged_labels = labels.copy()
    for mask in masks:
        if mask.any():
            merged_labels[mask] = np.bincount(labels[mask]).argmax()
    return merged_labels


def refine_with_sam_predictor(
    sam: Sam, image: np.ndarray, labels: np.ndarray, anchors: np.ndarray, min_score: float, max_area: float
) -> np.ndarray:
    """Filter the anchors' masks by score and area in pixels, and merge them into `labels`, largest first."""
    proposals = predict_reference_masks(sam, image, anchors)
    accepted_masks = [mask for mask, score in proposals if score > min_score and mask.sum() < max_area]
    return merge_reference_masks(labels, sorted(accepted_masks, key=lambda mask: -mask.sum()))
