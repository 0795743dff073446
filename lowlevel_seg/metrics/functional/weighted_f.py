"""Weighted F-measure (Margolin et al., 2014), with beta squared 1."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt

from lowlevel_seg.metrics.functional.histogram import EPSILON, PredictionTargetPair

_KERNEL_RADIUS = 3
_KERNEL_SIZE = 2 * _KERNEL_RADIUS + 1
_GAUSSIAN_KERNEL = cv2.getGaussianKernel(_KERNEL_SIZE, sigma=5)
_HALVING_DISTANCE = 5  # pixels from the foreground over which (2 - false positive weight) halves
_CACHE_KEY = "weighted_f"


class _MaskGeometry(NamedTuple):
    """The terms that depend only on the mask. Indices are relative to `bounding_box`."""

    bounding_box: tuple[slice, slice]  # of the foreground, padded by the kernel radius
    border_indices: tuple[NDArray[Any], ...]  # the background pixels within the kernel radius of the foreground
    nearest_foreground_indices: tuple[NDArray[Any], ...]  # one per border pixel
    false_positive_weights: NDArray[Any]  # (H, W): 0 on the foreground, from 1 to 2 on the background


def weighted_f(pair: PredictionTargetPair) -> float:
    """Compute the weighted F-measure of the stretched prediction, or 0 if the target has no foreground."""
    target = pair.target
    if not target.foreground_count:
        return 0.0
    if _CACHE_KEY not in target.cache:
        target.cache[_CACHE_KEY] = _compute_mask_geometry(target.mask)
    geometry: _MaskGeometry = target.cache[_CACHE_KEY]
    prediction = pair.stretched_prediction

    errors = 1 - prediction[geometry.bounding_box]
    errors[geometry.border_indices] = errors[geometry.nearest_foreground_indices]
    smoothed_errors = cv2.sepFilter2D(errors, -1, _GAUSSIAN_KERNEL, _GAUSSIAN_KERNEL, borderType=cv2.BORDER_CONSTANT)
    false_negatives = np.minimum(errors, smoothed_errors).sum(where=target.mask[geometry.bounding_box])
    true_positives = target.foreground_count - false_negatives
    false_positives = np.einsum("ij,ij->", prediction, geometry.false_positive_weights)

    recall = true_positives / target.foreground_count
    precision = true_positives / (true_positives + false_positives + EPSILON)
    return float(2 * recall * precision / (recall + precision + EPSILON))


def _compute_mask_geometry(mask: NDArray[np.bool_]) -> _MaskGeometry:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    bounding_box = (
        slice(max(top - _KERNEL_RADIUS, 0), top + height + _KERNEL_RADIUS),
        slice(max(left - _KERNEL_RADIUS, 0), left + width + _KERNEL_RADIUS),
    )
    background = ~mask
    dilated_mask = cv2.dilate(mask[bounding_box].view(np.uint8), np.ones((_KERNEL_SIZE, _KERNEL_SIZE), np.uint8))
    border_indices = np.nonzero(dilated_mask.view(bool) & background[bounding_box])

    # Published scores depend on how SciPy breaks ties between equidistant pixels, so the indices come from SciPy.
    nearest_indices = distance_transform_edt(background[bounding_box], return_distances=False, return_indices=True)
    nearest_foreground_indices = tuple(indices[border_indices] for indices in np.asarray(nearest_indices))

    # The distances do not depend on ties, and OpenCV computes them faster.
    distances = cv2.distanceTransform(background.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    false_positive_weights = (2 - np.exp(distances * np.float32(-np.log(2) / _HALVING_DISTANCE))) * background
    return _MaskGeometry(bounding_box, border_indices, nearest_foreground_indices, false_positive_weights)
