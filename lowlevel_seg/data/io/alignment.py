"""Measures how well a mask's contour aligns with an image's edges, to detect the mask's orientation."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.data.io.orientation import orient_array
from lowlevel_seg.resize import resize_mask

_ANALYSIS_SIZE = 192
_MAX_LABEL_COUNT = 4
_WINDOW_SIGMA = 4
_MIN_CONTOUR_LENGTH = 60  # in pixels at the analysis size; a shorter contour can align with an edge by chance
# On 1,189 correct pairs of six datasets, flipping a mask gained at most 0.13. With their masks flipped, from 29%
# (camouflage) to 92% (shadow) of the pairs exceed this gain, and one pair is enough to stop a run.
_MIN_ALIGNMENT_GAIN = 0.25


def is_aligned_with_stored_pixels(mask: NDArray[Any], image: Image.Image, orientation: int) -> bool:
    """Return whether `mask` aligns with the EXIF-oriented `image` much better after applying `orientation` to it."""
    stored_alignment, oriented_alignment = measure_alignments([mask, orient_array(mask, orientation)], image)
    return oriented_alignment - stored_alignment > _MIN_ALIGNMENT_GAIN


def measure_alignments(masks: list[NDArray[Any]], image: Image.Image) -> list[float]:
    """Return for each mask a value from 0 to 1: how consistently the image's color changes across its contour."""
    scale = min(1, _ANALYSIS_SIZE / max(image.size))
    width, height = (max(2, round(scale * length)) for length in image.size)
    colors = np.asarray(image.resize((width, height), Image.Resampling.BOX))
    edges = _compute_gradient(colors)  # (2, H, W, 3)
    for component in edges:
        component -= cv2.GaussianBlur(component, (0, 0), _WINDOW_SIGMA)  # removes smooth gradients, which are not edges
    edges /= np.sqrt(np.square(edges).sum((0, 3), keepdims=True)) + 2  # so that strong texture does not dominate
    return [_measure_alignment(resize_mask(mask, (height, width)), edges) for mask in masks]


def _measure_alignment(mask: NDArray[Any], edges: NDArray[np.float32]) -> float:
    labels, areas = np.unique(mask, return_counts=True)
    labels_by_area = labels[np.argsort(-areas, kind="stable")]
    aligned_length = 0.0
    contour_length = 0.0
    for label in labels_by_area[1 : 1 + _MAX_LABEL_COUNT]:  # the largest is the background
        normals = _compute_gradient(mask == label)
        contrast = (normals[..., None] * edges).sum(0)
        # Signed contrast cancels along a contour that crosses texture, and adds up along a real edge.
        local_contrast = cv2.GaussianBlur(contrast, (0, 0), _WINDOW_SIGMA)
        aligned_length += float(np.linalg.norm(local_contrast, axis=2).sum())
        contour_length += float(np.hypot(*normals).sum())
    return aligned_length / max(contour_length, _MIN_CONTOUR_LENGTH)


def _compute_gradient(pixels: NDArray[Any]) -> NDArray[np.float32]:
    smoothed = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 1)
    return np.stack(np.gradient(smoothed, axis=(0, 1)))
