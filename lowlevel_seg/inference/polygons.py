"""Traces a mask's connected components as polygons that cover exactly their pixels.

Vertices are pixel corners. A COCO polygon cannot have holes, so a vertical cut of zero width joins each hole to the
outline. OpenCV traces pixel centers, so it runs on an upscaled mask whose subpixels are then rounded to corners.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.errors import InputError

MAX_HOLE_COUNT = 100_000
_SCALE_X = 3  # The subpixel columns on both sides of a cut round to the same pixel edge.
_SCALE_Y = 2


class RegionLimitError(InputError):
    """A prediction has too many regions or holes."""


def trace_polygons(mask: UInt8Array) -> list[tuple[tuple[int, int], NDArray[np.int32]]]:
    """Return, for each 8-connected component of `mask` (H, W), one of its pixels (x, y) and its vertices (N, 2).

    Raises:
        RegionLimitError: If `mask` has more than `MAX_HOLE_COUNT` holes.
    """
    hole_pixels = _find_holes(mask)
    upscaled = cv2.resize(mask, None, fx=_SCALE_X, fy=_SCALE_Y, interpolation=cv2.INTER_NEAREST_EXACT)
    for x, y in hole_pixels:
        upscaled[_find_cut_start(mask, x, y) : _SCALE_Y * y, _SCALE_X * x] = 0
    contours, _ = cv2.findContours(upscaled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    scale = np.array([_SCALE_X, _SCALE_Y], np.int32)
    polygons = []
    for contour in contours:
        subpixels = contour[:, 0].astype(np.int32)
        x, y = subpixels[0] // scale
        polygons.append(((x, y), _remove_repeated_vertices((subpixels + 1) // scale)))
    return polygons


def _find_holes(mask: UInt8Array) -> list[tuple[int, int]]:
    """Return the first pixel (x, y), in row-major order, of each hole."""
    # The padding joins all background that touches the border into component 1.
    background = np.pad(mask == 0, 1, constant_values=True).view(np.uint8)
    component_count, components, statistics, _ = cv2.connectedComponentsWithStats(background, connectivity=4)
    hole_count = component_count - 2
    if hole_count > MAX_HOLE_COUNT:
        raise RegionLimitError(
            f"The regions have {hole_count} holes, expected at most {MAX_HOLE_COUNT}. "
            "Change threshold, or downscale the image."
        )
    hole_pixels = []
    for component, (left, top, width, _, _) in enumerate(statistics[2:].tolist(), 2):
        offset = int(np.argmax(components[top, left : left + width] == component))
        hole_pixels.append((left + offset - 1, top - 1))
    return hole_pixels


def _find_cut_start(mask: UInt8Array, x: int, y: int) -> int:
    """Return the subpixel row at which the edge left of column `x` first meets background, going up from row `y`."""
    (open_rows,) = np.nonzero((mask[:y, x - 1] == 0) | (mask[:y, x] == 0))
    return _SCALE_Y * int(open_rows[-1]) + 1 if open_rows.size else 0


def _remove_repeated_vertices(vertices: NDArray[np.int32]) -> NDArray[np.int32]:
    return vertices[(vertices != np.roll(vertices, 1, axis=0)).any(axis=1)]
