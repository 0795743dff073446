"""Colors each pixel by how its predicted label compares with its target."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.visualization.legend import LegendEntry

_ENTRIES = (
    LegendEntry("correct", (255, 255, 255)),
    LegendEntry("wrong class", (255, 176, 0)),
    LegendEntry("false positive", (255, 0, 0)),
    LegendEntry("false negative", (0, 0, 255)),
    LegendEntry("correct background", (0, 0, 0)),
    LegendEntry("ignored", (128, 128, 128)),
)
_CORRECT, _WRONG_CLASS, _FALSE_POSITIVE, _FALSE_NEGATIVE, _CORRECT_BACKGROUND, _IGNORED = range(len(_ENTRIES))
_PALETTE = np.array([entry.color for entry in _ENTRIES], np.uint8)


def draw_label_errors(labels: NDArray[Any], target: NDArray[Any], background_label: int | None) -> Image.Image:
    """Compare `labels` (H, W) with `target` (H, W), whose void pixels are `IGNORE_INDEX`.

    False positives and false negatives are relative to `background_label`. Any other error is a wrong class.
    """
    outcomes = np.where(labels == target, _CORRECT, _WRONG_CLASS)
    if background_label is not None:
        is_predicted_background = labels == background_label
        is_target_background = target == background_label
        outcomes[is_target_background] = _FALSE_POSITIVE
        outcomes[is_predicted_background] = _FALSE_NEGATIVE
        outcomes[is_target_background & is_predicted_background] = _CORRECT_BACKGROUND
    outcomes[target == IGNORE_INDEX] = _IGNORED
    return Image.fromarray(_PALETTE[outcomes])


def create_error_legend(region_class_count: int, has_background: bool, has_void: bool) -> list[LegendEntry]:
    """List the colors of `draw_label_errors` that a task's images can have."""
    outcomes = [_CORRECT]
    if has_background:
        outcomes += [_CORRECT_BACKGROUND, _FALSE_POSITIVE, _FALSE_NEGATIVE]
    if region_class_count > 1:
        outcomes.append(_WRONG_CLASS)
    if has_void:
        outcomes.append(_IGNORED)
    return [_ENTRIES[outcome] for outcome in outcomes]
