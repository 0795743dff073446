"""Renders each step of a refinement."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from lowlevel_seg.resize import quantize_probabilities
from lowlevel_seg.visualization.image_grid import Panel, create_panel, draw_mask_overlay

if TYPE_CHECKING:
    from lowlevel_seg.refine import Refined
    from lowlevel_seg.task_types import TaskType

_MASK_COLORS = np.random.default_rng(0).integers(70, 256, (997, 3), np.uint8)


def create_refinement_panels(name: str, image: Image.Image, refined: "Refined", task_type: "TaskType") -> list[Panel]:
    """Return one row: the image, entropy, uncertain regions, anchors, SAM's masks, and the labels before and after."""
    anchor_panel = create_panel(f"{len(refined.anchors)} anchors", image)
    anchor_coordinates = refined.anchors * anchor_panel.image.width / image.width
    ImageDraw.Draw(anchor_panel.image).point(anchor_coordinates.ravel().tolist(), "red")
    mask_colors = _MASK_COLORS[refined.areas % len(_MASK_COLORS)] * (refined.areas > 0)[..., None]
    return [
        create_panel(name, image),
        create_panel("entropy", quantize_probabilities(refined.entropy.clip(0, 1))),
        create_panel("regions", draw_mask_overlay(image, refined.regions)),
        anchor_panel,
        create_panel("masks", Image.fromarray(mask_colors)),
        create_panel("before", task_type.draw_labels(refined.before)),
        create_panel("after", task_type.draw_labels(refined.labels)),
    ]
