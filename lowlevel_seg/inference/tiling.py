"""Splits an image into overlapping tiles, and blends their predictions."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowlevel_seg.errors import InputError
from lowlevel_seg.resize import resize_bilinear

Box = tuple[int, int, int, int]  # left, top, right, bottom
MIN_TILE_SIZE = 64
MAX_TILE_COUNT = 10_000


def compute_tile_boxes(width: int, height: int, tile: int | None, overlap: float = 0.25) -> list[Box]:
    """Return overlapping boxes of `tile` pixels that cover the image; for None, one box for the whole image."""
    if tile is None:
        return [(0, 0, width, height)]
    if tile < MIN_TILE_SIZE:
        raise InputError(f"tile={tile} is too small. Give the tile size in pixels, at least {MIN_TILE_SIZE}.")
    rows = _compute_intervals(height, tile, overlap)
    columns = _compute_intervals(width, tile, overlap)
    if len(rows) * len(columns) > MAX_TILE_COUNT:
        raise InputError(f"tile={tile} splits a {width}x{height} image into over {MAX_TILE_COUNT} tiles. Raise it.")
    return [(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns)]


def resize_and_blend_tiles(predictions: Iterable[NDArray[Any]], boxes: Sequence[Box]) -> NDArray[np.float32]:
    """Resize each tile's probabilities (h, w) to its box, and blend them."""
    shapes = [(bottom - top, right - left) for left, top, right, bottom in boxes]
    return blend_tiles(map(resize_bilinear, predictions, shapes), boxes)


def blend_tiles(predictions: Iterable[NDArray[Any]], boxes: Sequence[Box]) -> NDArray[np.float32]:
    """Average probabilities (..., h, w) that fill `boxes`, under a triangular window so that no boundary shows."""
    iterator = iter(predictions)
    first_prediction = next(iterator)
    if len(boxes) == 1:
        return first_prediction
    _, _, width, height = boxes[-1]
    weight_sum = np.zeros((height, width), np.float32)
    blended = np.zeros((*first_prediction.shape[:-2], height, width), np.float32)
    for prediction, (left, top, right, bottom) in zip(chain([first_prediction], iterator), boxes, strict=True):
        weights = np.outer(*map(_create_triangular_window, prediction.shape[-2:]))
        blended[..., top:bottom, left:right] += weights * prediction
        weight_sum[top:bottom, left:right] += weights
    blended /= weight_sum
    return blended.clip(0, 1, out=blended)


def _compute_intervals(length: int, tile: int, overlap: float) -> list[tuple[int, int]]:
    max_start = max(length - tile, 0)
    tile_count = 1 + math.ceil(max_start / (tile * (1 - overlap)))
    starts = np.linspace(0, max_start, tile_count).round().astype(int).tolist()
    return [(start, min(start + tile, length)) for start in starts]


def _create_triangular_window(length: int) -> NDArray[np.float32]:
    return np.bartlett(length + 2)[1:-1].astype(np.float32)
