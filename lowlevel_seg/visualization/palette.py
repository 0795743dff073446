"""Renders class IDs in color."""

import colorsys
from collections.abc import Iterable

import numpy as np
from PIL import Image

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.resize import resize_mask
from lowlevel_seg.visualization.legend import LegendEntry

_GOLDEN_ANGLE = 0.382  # as a fraction of the hue range; it keeps consecutive hues far apart
_BACKGROUND_CLASS_COLOR = (96, 96, 96)


def find_background_class(classes: ClassConfig) -> int | None:
    """Return the ID of the class named `background`, in any case and with any surrounding underscores."""
    names = [name.strip("_").casefold() for name in classes.names]
    return names.index("background") if "background" in names else None


def colorize_labels(labels: UInt8Array, classes: ClassConfig) -> Image.Image:
    """Render class IDs (H, W) in the colors of `classes`, and unannotated pixels in black."""
    return Image.fromarray(_create_palette(classes)[labels])


def draw_class_overlay(image: Image.Image, labels: UInt8Array, classes: ClassConfig) -> Image.Image:
    """Blend the colors of `labels`, which may have any resolution, over `image`. The background class has none."""
    labels = resize_mask(labels, image.size[::-1])
    overlay = Image.blend(image, colorize_labels(labels, classes), 0.5)
    background_id = find_background_class(classes)
    if background_id is not None:
        overlay.paste(image, mask=Image.fromarray(labels == background_id))
    return overlay


def create_class_legend(class_ids: Iterable[int], classes: ClassConfig) -> list[LegendEntry]:
    """List the names and colors of `class_ids`, which may include `IGNORE_INDEX`, in the order of the IDs."""
    names = dict(enumerate(classes.names)) | {IGNORE_INDEX: "unlabelled"}
    colors = _create_palette(classes).tolist()
    return [LegendEntry(names[class_id], tuple(colors[class_id])) for class_id in sorted(set(class_ids))]


def _create_palette(classes: ClassConfig) -> UInt8Array:
    class_count = len(classes.names)
    palette = np.zeros((256, 3), np.uint8)
    palette[:class_count] = classes.colours or [_generate_color(class_id) for class_id in range(class_count)]
    background_id = find_background_class(classes)
    if background_id is not None and not classes.colours:
        palette[background_id] = _BACKGROUND_CLASS_COLOR
    return palette


def _generate_color(class_id: int) -> list[int]:
    rgb = colorsys.hsv_to_rgb(class_id * _GOLDEN_ANGLE % 1, 0.75, 0.95 - class_id % 3 / 5)
    return [round(255 * channel) for channel in rgb]
