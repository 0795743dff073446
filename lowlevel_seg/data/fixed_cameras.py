"""Decides which part of each signature identifies a copy, which depends on whether a fixed camera took the image."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lowlevel_seg.data.content_signatures import (
    IMAGE_LENGTH,
    Signatures,
    compute_distances,
    find_matches,
    remove_masks,
)

_MAX_COPY_COUNT = 8  # an image's flips and rotations


def select_identifying_parts(signatures: Signatures) -> Signatures:
    """Return the signatures (N, SIGNATURE_LENGTH) of one collection, with NaN in the parts that identify nothing.

    An image with no similar image needs no mask, so its copies match even with new annotations. Frames from a
    fixed camera differ only in their masks, so a frame with an empty mask, or with none, matches nothing.
    """
    is_fixed_camera = _find_fixed_camera_frames(signatures)
    has_foreground = signatures[:, -1] > 0
    selected = signatures.copy()
    selected[~is_fixed_camera, IMAGE_LENGTH:] = np.nan
    selected[is_fixed_camera & ~has_foreground] = np.nan
    return selected


def _find_fixed_camera_frames(signatures: Signatures) -> NDArray[np.bool_]:
    """Flag the clusters of matching images that have different masks, or too many members to be copies of one."""
    image_signatures = remove_masks(signatures)
    first_indices, second_indices = find_matches(image_signatures, image_signatures).T
    sample_count = len(signatures)
    graph = coo_array(
        (np.ones(len(first_indices)), (first_indices, second_indices)), shape=(sample_count, sample_count)
    )
    _, clusters = connected_components(graph, directed=False)
    is_fixed_cluster = np.bincount(clusters) > _MAX_COPY_COUNT
    has_different_mask = compute_distances(signatures[first_indices], signatures[second_indices]) > 1  # False for NaN
    # A fixed camera neither flips nor rotates, so such a pair is a copy that was annotated separately.
    image_distances = np.linalg.norm(
        signatures[first_indices, :IMAGE_LENGTH] - signatures[second_indices, :IMAGE_LENGTH], axis=1
    )
    has_same_orientation = image_distances < 1
    is_fixed_cluster[clusters[first_indices[has_different_mask & has_same_orientation]]] = True
    return is_fixed_cluster[clusters]
