"""Splitting an image into overlapping tiles, and blending their predictions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lowlevel_seg.inference.tiling import compute_tile_boxes, resize_and_blend_tiles


@given(st.integers(1, 400), st.integers(1, 400), st.integers(64, 200))
def test_blended_tiles_reconstruct_source(width, height, tile_size):
    expected = np.random.default_rng(0).random((height, width), np.float32)
    boxes = compute_tile_boxes(width, height, tile_size)
    tiles = [expected[top:bottom, left:right] for left, top, right, bottom in boxes]
    np.testing.assert_allclose(resize_and_blend_tiles(tiles, boxes), expected, atol=1e-5)
