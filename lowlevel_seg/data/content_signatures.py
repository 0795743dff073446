"""Content signatures of images and masks, which are robust to resizing and re-encoding.

A signature is a short vector, scaled so that the signatures of two copies are less than 1 apart. It has an image
part and a mask part. A NaN mask part is not compared, and a NaN image part matches nothing.
"""

from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.resize import resize_mask

Signatures = NDArray[np.float32]

PREVIEW_SIZE = 256  # Larger images and masks give no better signature.
_THUMBNAIL_SIZE = 32
_IMAGE_FREQUENCIES = 8  # DCT coefficients along each axis
_MASK_FREQUENCIES = 4
IMAGE_LENGTH = _IMAGE_FREQUENCIES**2
MASK_LENGTH = _MASK_FREQUENCIES**2 + 3
SIGNATURE_LENGTH = IMAGE_LENGTH + MASK_LENGTH

# How far each part of a signature may differ between copies.
_IMAGE_TOLERANCE = 0.15  # between unit vectors
_MASK_TOLERANCE = 0.04  # RMS difference of the low-pass masks
_GEOMETRY_TOLERANCE = 0.02  # fraction of the image size, for the foreground's centroid and the square root of its area

# Natural images have a 1/f spectrum. Without whitening, any two with a bright top and a dark bottom would match.
_WHITENING = np.hypot(*np.indices((_IMAGE_FREQUENCIES, _IMAGE_FREQUENCIES)))
_MIN_CONTRAST = 1.0  # in uint8 values; normalizing a constant image would only amplify its noise
# Consecutive class ids get distant weights. Background and void have weight 0.
_CLASS_WEIGHTS = np.array([label * 158 % 256 / 158 for label in range(IGNORE_INDEX)] + [0], np.float32)
_ORIENTATIONS = list(product((False, True), repeat=3))  # flip the rows, flip the columns, transpose
_NEIGHBOR_COUNT = 4
# Exact search is quadratic in this many dimensions. This tolerance misses about 0.5% of the matches at distance 0.95.
_SEARCH_EPSILON = 2
_CLUSTER_RADIUS = 0.3
_MIN_CLUSTER_SIZE = 32
_CLUSTER_PROBE_COUNT = 100


def compute_image_signature(image: Image.Image) -> Signatures:
    """Return the whitened, normalized low frequencies (IMAGE_LENGTH,) of an image's luminance."""
    luminance = image.reduce(max(1, min(image.size) // PREVIEW_SIZE)).convert("F")
    coefficients = _compute_dct(luminance, _IMAGE_FREQUENCIES) * _WHITENING
    contrast = max(float(np.linalg.norm(coefficients)), _MIN_CONTRAST)
    return (coefficients.ravel() / contrast / _IMAGE_TOLERANCE).astype(np.float32)


def compute_mask_signature(mask: NDArray[Any]) -> Signatures:
    """Return the low frequencies, centroid and size (MASK_LENGTH,) of a bool mask or of uint8 class ids (H, W)."""
    resized = resize_mask(mask.astype(np.uint8), (PREVIEW_SIZE, PREVIEW_SIZE))
    weights = np.asarray(cv2.LUT(resized, _CLASS_WEIGHTS))
    coefficients = _compute_dct(Image.fromarray(weights), _MASK_FREQUENCIES)
    total_weight = float(weights.sum())
    # The coefficients of a small object are near zero wherever it is. Its centroid distinguishes the locations.
    centroid = []
    for axis, length in enumerate(weights.shape):
        centered_coordinates = (np.arange(length) + 0.5) / length - 0.5
        centroid.append(weights.sum(1 - axis) @ centered_coordinates / max(total_weight, 1e-6))
    geometry = np.array([*centroid, np.sqrt(total_weight / weights.size)])
    return np.concatenate([coefficients.ravel() / _MASK_TOLERANCE, geometry / _GEOMETRY_TOLERANCE], dtype=np.float32)


def _compute_dct(channel: Image.Image, frequency_count: int) -> NDArray[Any]:
    thumbnail = channel.resize((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE), Image.Resampling.BILINEAR)
    return cv2.dct(np.asarray(thumbnail))[:frequency_count, :frequency_count] / _THUMBNAIL_SIZE


def find_matches(queries: Signatures, references: Signatures) -> NDArray[np.intp]:
    """Find the signatures that match under any of the eight flips and rotations.

    Args:
        queries: (N, SIGNATURE_LENGTH).
        references: (M, SIGNATURE_LENGTH). Masks are compared where both signatures have one.

    Returns:
        (K, 2) pairs of a query index and a reference index. Each query has its nearest few matches, not all of them.
    """
    pairs = []
    for query_has_mask, reference_has_mask in product((True, False), repeat=2):
        query_indices = _select_rows(queries, query_has_mask)
        reference_indices = _select_rows(references, reference_has_mask)
        length = SIGNATURE_LENGTH if query_has_mask and reference_has_mask else IMAGE_LENGTH
        matches = _search_neighbors(queries[query_indices, :length], references[reference_indices, :length])
        pairs.append(np.stack([query_indices[matches[:, 0]], reference_indices[matches[:, 1]]], 1))
    return np.concatenate(pairs)


def _select_rows(signatures: Signatures, has_mask: bool) -> NDArray[np.intp]:
    return np.flatnonzero(np.isfinite(signatures[:, 0]) & (np.isfinite(signatures[:, -1]) == has_mask))


def compute_distances(first: Signatures, second: Signatures) -> NDArray[np.float32]:
    """Return the distance (N,) between each pair of rows, under the flip and rotation that minimizes it."""
    distances = [
        np.linalg.norm(_reorient_signatures(first, *orientation) - second, axis=1) for orientation in _ORIENTATIONS
    ]
    return np.min(distances, axis=0)


def remove_masks(signatures: Signatures) -> Signatures:
    """Return signatures (N, SIGNATURE_LENGTH) that match by their image part alone."""
    return np.pad(signatures[:, :IMAGE_LENGTH], ((0, 0), (0, MASK_LENGTH)), constant_values=np.nan)


def _search_neighbors(queries: Signatures, references: Signatures) -> NDArray[np.intp]:
    if not (len(queries) and len(references)):
        return np.empty((0, 2), np.intp)
    reference_indices = _select_representatives(references)
    tree = KDTree(references[reference_indices])
    pairs = []
    for orientation in _ORIENTATIONS:
        distances, indices = tree.query(
            _reorient_signatures(queries, *orientation), _NEIGHBOR_COUNT, eps=_SEARCH_EPSILON, distance_upper_bound=1
        )
        is_match = np.isfinite(distances)
        pairs.append(np.stack([is_match.nonzero()[0], reference_indices[np.asarray(indices)[is_match]]], 1))
    return np.concatenate(pairs)


def _select_representatives(signatures: Signatures) -> NDArray[np.intp]:
    """Return the indices to search, with one for each large cluster of nearly equal rows, which no tree can split."""
    is_selected = np.ones(len(signatures), bool)
    probe_stride = max(_MIN_CLUSTER_SIZE, len(signatures) // _CLUSTER_PROBE_COUNT)
    for index in range(0, len(signatures), probe_stride):
        if is_selected[index]:
            is_member = np.linalg.norm(signatures - signatures[index], axis=1) < _CLUSTER_RADIUS
            if is_member.sum() >= _MIN_CLUSTER_SIZE:
                is_selected &= ~is_member
                is_selected[index] = True
    return np.flatnonzero(is_selected)


def _reorient_signatures(signatures: Signatures, flip_rows: bool, flip_columns: bool, transpose: bool) -> Signatures:
    """Return the signatures of the flipped and transposed images. A flip negates the odd DCT coefficients."""
    axis_signs = np.array([-1 if flip_rows else 1, -1 if flip_columns else 1])

    def reorient_coefficients(coefficients: Signatures, frequency_count: int) -> NDArray[Any]:
        signs = np.outer(*(sign ** np.arange(frequency_count) for sign in axis_signs))
        flipped = coefficients.reshape(-1, frequency_count, frequency_count) * signs
        return (flipped.mT if transpose else flipped).reshape(-1, frequency_count**2)

    parts = [reorient_coefficients(signatures[:, :IMAGE_LENGTH], _IMAGE_FREQUENCIES)]
    if signatures.shape[1] > IMAGE_LENGTH:
        centroids = signatures[:, -3:-1] * axis_signs
        parts.append(reorient_coefficients(signatures[:, IMAGE_LENGTH:-3], _MASK_FREQUENCIES))
        parts.append(centroids[:, ::-1] if transpose else centroids)
        parts.append(signatures[:, -1:])
    return np.concatenate(parts, 1, dtype=np.float32)
