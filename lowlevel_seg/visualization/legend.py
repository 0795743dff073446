"""Draws a legend below an image."""

from collections.abc import Iterable
from typing import NamedTuple

from PIL import Image, ImageDraw

from lowlevel_seg.visualization.fonts import load_font, truncate_text
from lowlevel_seg.visualization.image_grid import BACKGROUND_COLOR

Color = tuple[int, int, int]

_MARGIN = 6
_SWATCH_SIZE = 14
_LINE_HEIGHT = _SWATCH_SIZE + _MARGIN
_TEXT_OFFSET = _SWATCH_SIZE + 4
_ENTRY_GAP = 14


class LegendEntry(NamedTuple):
    """A color and its meaning."""

    label: str
    color: Color


def append_legend(image: Image.Image, entries: Iterable[LegendEntry], title: str = "") -> Image.Image:
    """Return `image` with `entries` below it, wrapped to its width. Without entries, return `image` itself."""
    font = load_font()
    max_label_width = image.width - 2 * _MARGIN - _TEXT_OFFSET
    left = _MARGIN + (round(font.getlength(title)) + _MARGIN if title else 0)
    top = image.height + _MARGIN
    layout = []
    for label, color in entries:
        text = truncate_text(label, font, max_label_width)
        width = _TEXT_OFFSET + round(font.getlength(text))
        if left > _MARGIN and left + width > image.width - _MARGIN:
            left, top = _MARGIN, top + _LINE_HEIGHT
        layout.append((left, top, text, color))
        left += width + _ENTRY_GAP
    if not layout:
        return image

    result = Image.new("RGB", (image.width, top + _LINE_HEIGHT), BACKGROUND_COLOR)
    result.paste(image)
    draw = ImageDraw.Draw(result)
    draw.text((_MARGIN, image.height + _MARGIN), title, "black", font)
    for left, top, text, color in layout:
        draw.rectangle((left, top, left + _SWATCH_SIZE - 1, top + _SWATCH_SIZE - 1), color, outline="dimgray")
        draw.text((left + _TEXT_OFFSET, top), text, "black", font)
    return result
