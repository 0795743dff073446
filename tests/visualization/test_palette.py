"""Class colors, overlays and their legends."""

import numpy as np
import pytest
from PIL import Image

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.task_types import MulticlassTaskType

LABELS = np.array([[0, 1, 2, 255]], np.uint8)


def create_multiclass_type(names, colours=None):
    return MulticlassTaskType(ClassConfig(names=names, colours=colours, ignore=255))


@pytest.mark.parametrize("name", ["background", "_background_", "Background"])
def test_background_class_is_gray_and_absent_from_overlay(name):
    task_type = create_multiclass_type(["road", name, "car"])
    colors = np.asarray(task_type.draw_labels(LABELS))[0]
    assert (np.ptp(colors, axis=1) == 0).tolist() == [False, True, False, True]
    assert len(np.unique(colors, axis=0)) == 4
    image = Image.new("RGB", (4, 1), (200, 150, 100))
    is_unchanged = (np.asarray(task_type.draw_overlay(image, LABELS)) == np.asarray(image)).all(2)
    assert is_unchanged.tolist() == [[False, True, False, False]]
    assert [entry.label for entry in task_type.create_overlay_legend()] == ["road", "car", "unlabelled"]
    assert [entry.label for entry in task_type.create_overlay_legend([LABELS[:, :2]])] == ["road"]


@pytest.mark.parametrize("colours", [None, [[1, 2, 3], [4, 5, 6], [7, 8, 9]]])
def test_create_legend_has_colors_of_drawn_labels(colours):
    task_type = create_multiclass_type(["background", "road", "car"], colours)
    legend = task_type.create_legend([LABELS])
    assert [entry.label for entry in legend] == ["background", "road", "car", "unlabelled"]
    np.testing.assert_array_equal([entry.color for entry in legend], np.asarray(task_type.draw_labels(LABELS))[0])
    assert colours in (None, [list(entry.color) for entry in legend[:3]])
