"""Every encoding of an image decodes to the same RGB pixels."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lowlevel_seg.data.io.images import read_image
from tests.support.images import compute_mean_error, generate_image, save_image, write_image_array

RGB_IMAGE = generate_image()
GRAY_IMAGE = RGB_IMAGE.convert("L")
PALETTE_IMAGE = RGB_IMAGE.quantize(64)
GRAY_16_BIT_IMAGE = Image.fromarray(np.asarray(GRAY_IMAGE, np.uint16) * 257)
MAX_LOSSY_ERROR = 2.5

# File name: the image to save, the expected image and the encoder's options.
LOSSLESS_FILES = {
    "rgb.png": (RGB_IMAGE, RGB_IMAGE, {}),
    "rgb.TIF": (RGB_IMAGE, RGB_IMAGE, {}),
    "rgb.bmp": (RGB_IMAGE, RGB_IMAGE, {}),
    "rgb.ppm": (RGB_IMAGE, RGB_IMAGE, {}),
    "rgb.webp": (RGB_IMAGE, RGB_IMAGE, {"lossless": True}),
    "png content.jpg": (RGB_IMAGE, RGB_IMAGE, {"format": "PNG"}),
    "invalid exif.png": (RGB_IMAGE, RGB_IMAGE, {"exif": b"Exif\0\0not a tag"}),
    "rgba.png": (RGB_IMAGE.convert("RGBA"), RGB_IMAGE, {}),
    "cmyk.tif": (RGB_IMAGE.convert("CMYK"), RGB_IMAGE, {}),
    "palette.png": (PALETTE_IMAGE, PALETTE_IMAGE, {"transparency": bytes([128] * 64)}),
    "gray.png": (GRAY_IMAGE, GRAY_IMAGE, {}),
    "gray alpha.png": (GRAY_IMAGE.convert("LA"), GRAY_IMAGE, {}),
    "uint16.png": (GRAY_16_BIT_IMAGE, GRAY_IMAGE, {}),
    "uint16.tif": (GRAY_16_BIT_IMAGE, GRAY_IMAGE, {}),
    "int32.tif": (GRAY_IMAGE.convert("I"), GRAY_IMAGE, {}),
    "float32.tif": (Image.fromarray(np.asarray(GRAY_IMAGE, np.float32) / 255), GRAY_IMAGE, {}),
}


@pytest.mark.parametrize("file_name", LOSSLESS_FILES)
def test_read_image_decodes_lossless_file_exactly(file_name):
    image, expected, options = LOSSLESS_FILES[file_name]
    actual = read_image(save_image(image, file_name, **options))
    assert actual.mode == "RGB"
    np.testing.assert_array_equal(actual, expected.convert("RGB"))


@pytest.mark.parametrize(
    ("file_name", "mode", "options"),
    [
        ("rgb.JPG", "RGB", {}),
        ("rgb.webp", "RGB", {}),
        ("rgb.HEIC", "RGB", {"chroma": 444}),
        ("progressive.jpg", "RGB", {"progressive": True}),
        ("mpo.jpg", "RGB", {"format": "MPO", "save_all": True, "append_images": [GRAY_IMAGE]}),
        ("cmyk.jpg", "CMYK", {}),
    ],
)
def test_read_image_decodes_lossy_file_within_tolerance(file_name, mode, options):
    actual = read_image(save_image(RGB_IMAGE.convert(mode), file_name, quality=95, **options))
    assert actual.mode == "RGB"
    assert compute_mean_error(actual, RGB_IMAGE) <= MAX_LOSSY_ERROR


@pytest.mark.parametrize("file_name", ["a.png", "a.tif"])
def test_read_image_decodes_16_bit_color(file_name):
    write_image_array(file_name, np.asarray(RGB_IMAGE, np.uint16) * 257)
    np.testing.assert_array_equal(read_image(Path(file_name)), RGB_IMAGE)
