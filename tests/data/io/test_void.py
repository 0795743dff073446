"""The void label of a binary mask file."""

import numpy as np
import pytest
from PIL import Image

from lowlevel_seg.data.io.binary_masks import read_binary_mask
from tests.support.images import generate_mask, generate_region, generate_void_indices, save_image, write_voc_mask

VOC_VOID_COLOR = (224, 224, 192)
WHITE = (255, 255, 255)


@pytest.mark.parametrize("encoding", ["palette", "white void", "RGB", "RGBA", "optimized palette"])
def test_void_is_never_foreground(encoding):
    indices = generate_void_indices()
    path = write_voc_mask("a.png", indices, WHITE if encoding == "white void" else VOC_VOID_COLOR)
    if encoding.startswith("RGB"):
        save_image(Image.open(path).convert(encoding), path)
    if encoding == "optimized palette":
        save_image(Image.open(path).convert("RGB").quantize(3), path)
    np.testing.assert_array_equal(read_binary_mask(path).training_target, indices)
    np.testing.assert_array_equal(read_binary_mask(path).pixels, indices == 1)
    np.testing.assert_array_equal(read_binary_mask(path, invert=True).pixels, indices == 0)


def test_void_index_without_labels_is_void_in_voc_color():
    path = write_voc_mask("a.png", generate_region() * np.uint8(255), VOC_VOID_COLOR)
    np.testing.assert_array_equal(read_binary_mask(path).void, generate_region())


def test_void_index_without_labels_is_foreground_in_white():
    voc_palette_path = write_voc_mask("voc.png", generate_region() * np.uint8(255), WHITE)
    gray_palette_path = save_image(generate_mask().convert("P"), "gray.png")
    for path in (voc_palette_path, gray_palette_path):
        mask = read_binary_mask(path)
        assert mask.void is None
        np.testing.assert_array_equal(mask.pixels, generate_region())
