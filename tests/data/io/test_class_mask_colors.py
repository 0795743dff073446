"""Black in a multi-class mask is a class color, the ignore label or id 0."""

import numpy as np
import pytest
from PIL import Image

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.io.class_masks import read_class_mask
from tests.support.images import generate_labels, save_image

COLORS = np.array([[48, 112, 32], [0, 0, 0], [176, 112, 32]], np.uint8)
CLASSES_WITH_BLACK = ClassConfig(names=3, colours=COLORS.tolist(), ignore=255)
CLASSES_WITHOUT_BLACK = ClassConfig(names=2, colours=COLORS[::2].tolist(), ignore=255)


@pytest.mark.parametrize(
    ("mode", "classes", "expected"),
    [
        ("RGB", CLASSES_WITH_BLACK, 1),
        ("RGBA", CLASSES_WITH_BLACK, 1),
        ("RGB", CLASSES_WITHOUT_BLACK, IGNORE_INDEX),
        ("RGBA", CLASSES_WITHOUT_BLACK, IGNORE_INDEX),
        ("L", CLASSES_WITH_BLACK, 0),
    ],
)
def test_read_class_mask_maps_all_black_mask(mode, classes, expected):
    path = save_image(Image.new("RGB", (96, 64)).convert(mode), "a.png")
    assert np.unique(read_class_mask(path, classes).pixels).tolist() == [expected]


def test_read_class_mask_maps_black_among_other_class_colors():
    expected = generate_labels(ignore=1)
    path = save_image(Image.fromarray(COLORS[expected]), "a.png")
    np.testing.assert_array_equal(read_class_mask(path, CLASSES_WITH_BLACK).pixels, expected)
