"""Images with their masks and predictions, for `predictions.png` and for wandb."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.visualization.image_grid import Panel, create_panel, draw_image_grid, get_column_box, list_row_spans
from lowlevel_seg.visualization.label_errors import create_error_legend, draw_label_errors
from lowlevel_seg.visualization.legend import append_legend

if TYPE_CHECKING:
    from lowlevel_seg.task_types import TaskType

_COLUMN_NAMES = ("image", "mask", "prediction", "errors")


class Example(NamedTuple):
    """An image, its mask and its prediction, at one resolution."""

    name: str
    image_digest: str
    image: Image.Image
    mask: NDArray[Any]
    target: NDArray[Any]  # `mask`, with `IGNORE_INDEX` on void pixels
    prediction: NDArray[np.uint8]
    task_type: "TaskType"
    threshold: float
    metric: str
    score: float | None  # of the full-resolution prediction; None where the metric is undefined

    def create_panels(self) -> list[Panel]:
        """Return this example's row of the grid."""
        labels = self.task_type.prediction_to_labels(self.prediction, self.threshold)
        errors = draw_label_errors(labels, self.target, self.task_type.background_label)
        score = "undefined" if self.score is None else f"{self.score:.3f}"
        return [
            create_panel(self.name, self.image),
            create_panel("mask", self.task_type.draw_labels(self.mask)),
            create_panel("prediction", self.task_type.draw_prediction(self.prediction)),
            create_panel(f"errors ({self.metric} {score})", errors),
        ]


def draw_examples(examples: Sequence[Example]) -> tuple[Image.Image, dict[str, Any]]:
    """Return the grid of `examples` above its legends, and its manifest. The columns' boxes exclude the legends."""
    rows = [example.create_panels() for example in examples]
    grid = draw_image_grid(rows)
    manifest = {
        "image_digests": [example.image_digest for example in examples],
        "rows": {example.name: span for example, span in zip(examples, list_row_spans(rows), strict=True)},
        "columns": {name: get_column_box(grid, index) for index, name in enumerate(_COLUMN_NAMES)},
    }
    task_type = examples[0].task_type
    class_legend = task_type.create_legend(
        array for example in examples for array in (example.mask, example.prediction)
    )
    has_void = any((example.target == IGNORE_INDEX).any() for example in examples)
    error_legend = create_error_legend(len(task_type.region_classes), task_type.background_label is not None, has_void)
    grid = append_legend(grid, class_legend, "classes:")
    title = "errors:" if task_type.foreground_label is None else f"errors at threshold {examples[0].threshold:.3g}:"
    return append_legend(grid, error_legend, title), manifest
