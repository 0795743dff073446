"""Decoding behavior that images, masks and predictions have in common."""

import os

import numpy as np
import pytest
from PIL import Image

from lowlevel_seg import InputError
from lowlevel_seg.data.io.binary_masks import read_binary_mask
from lowlevel_seg.data.io.images import read_image
from lowlevel_seg.data.io.predictions import read_prediction
from tests.support.images import generate_image, generate_mask, save_image


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp", "avif"])
@pytest.mark.parametrize("read_file", [read_image, read_binary_mask, read_prediction])
def test_readers_reject_multiple_pages(read_file, suffix):
    extra_pages = [generate_mask(shift=9), generate_mask(shift=20)]
    path = save_image(generate_mask(), f"a.{suffix}", save_all=True, append_images=extra_pages)
    with pytest.raises(InputError, match=rf"a\.{suffix} .*3 pages"):
        read_file(path)


@pytest.mark.parametrize("file_name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.heic"])
@pytest.mark.parametrize("kept_fraction", [0, 0.6])
def test_read_image_rejects_truncated_file(file_name, kept_fraction):
    path = save_image(generate_image(size=(300, 200)), file_name)
    os.truncate(path, int(path.stat().st_size * kept_fraction))
    with pytest.raises(InputError, match=f"^{file_name} "):
        read_image(path)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "I;16"])
def test_read_prediction_decodes_gray_values_in_any_mode(mode):
    expected = generate_image().convert("L")
    image = Image.fromarray(np.asarray(expected, np.uint16) * 257) if mode == "I;16" else expected.convert(mode)
    np.testing.assert_array_equal(read_prediction(save_image(image, "a.png")).values, expected)


def test_read_prediction_rejects_color_image():
    with pytest.raises(InputError, match=r"heatmap\.png"):
        read_prediction(save_image(generate_image(), "heatmap.png"))
