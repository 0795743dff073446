"""Grids of captioned thumbnails, and the mask renderings that fill them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from lowlevel_seg.visualization.fonts import load_font, truncate_text

PANEL_SIZE = 224
BACKGROUND_COLOR = (235, 235, 235)
_GAP = 6
_CAPTION_HEIGHT = 20
_FOREGROUND_COLOR = (255, 0, 160)
_OVERLAY_ALPHA = np.uint8(120)


class Panel(NamedTuple):
    """One cell of an image grid."""

    caption: str
    image: Image.Image


def create_panel(caption: str, content: Image.Image | NDArray[Any]) -> Panel:
    """Resize an image, a bool mask or a uint8 prediction to fit `PANEL_SIZE`."""
    image = content if isinstance(content, Image.Image) else Image.fromarray(content).convert("L")
    size = [max(1, round(length * PANEL_SIZE / max(image.size))) for length in image.size]
    return Panel(caption, image.resize(size, Image.Resampling.BILINEAR))


def draw_mask_overlay(image: Image.Image, mask: NDArray[np.bool_]) -> Image.Image:
    """Blend pink over the foreground of `mask`, which may have any resolution."""
    alpha = Image.fromarray(mask.view(np.uint8) * _OVERLAY_ALPHA).resize(image.size, Image.Resampling.BILINEAR)
    return Image.composite(Image.new("RGB", image.size, _FOREGROUND_COLOR), image, alpha)


def draw_error_map(prediction: NDArray[np.uint8], mask: NDArray[np.bool_]) -> Image.Image:
    """Render true positives in white, false positives in red and false negatives in blue."""
    target = mask.astype(np.uint8) * 255
    return Image.fromarray(np.dstack([prediction, np.minimum(prediction, target), target]))


def draw_image_grid(rows: Sequence[Sequence[Panel]]) -> Image.Image:
    """Arrange `rows` of panels, each below its caption."""
    row_spans = list_row_spans(rows)
    width = _get_column_offset(max(map(len, rows)))
    grid = Image.new("RGB", (width, row_spans[-1][1]), BACKGROUND_COLOR)
    draw = ImageDraw.Draw(grid)
    font = load_font()
    for row, (top, _) in zip(rows, row_spans, strict=True):
        for column_index, (caption, image) in enumerate(row):
            left = _get_column_offset(column_index)
            draw.text((left, top + 2), truncate_text(caption, font, PANEL_SIZE), "black", font)
            grid.paste(image, (left, top + _CAPTION_HEIGHT))
    return grid


def list_row_spans(rows: Sequence[Sequence[Panel]]) -> list[tuple[int, int]]:
    """Return (top, bottom) of each row in the grid of `rows`, captions included."""
    row_heights = [_CAPTION_HEIGHT + max(panel.image.height for panel in row) + _GAP for row in rows]
    return list(pairwise(accumulate(row_heights, initial=_GAP)))


def get_column_box(grid: Image.Image, column_index: int) -> tuple[int, int, int, int]:
    """Return (left, top, right, bottom) of one column of `grid`, captions included."""
    left = _get_column_offset(column_index)
    return left, 0, left + PANEL_SIZE, grid.height


def _get_column_offset(column_index: int) -> int:
    return _GAP + column_index * (PANEL_SIZE + _GAP)
