"""Every encoding of a binary mask decodes to the same foreground, or raises an error that names the file."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from lowlevel_seg.data.io.binary_masks import read_binary_mask
from lowlevel_seg.errors import InputError
from tests.support.images import generate_image, generate_mask, generate_region, save_image, write_image_array

IMAGE = generate_image()
REGION = generate_region()
ANTI_ALIASED_MASK = generate_mask().filter(ImageFilter.GaussianBlur(1))
TRANSPARENT_BORDER_ALPHA = Image.fromarray(np.pad(np.full((62, 94), 255, np.uint8), 1))


def create_mask(foreground, background=0, dtype=np.uint8):
    foreground = np.asarray(foreground)
    region = REGION[..., None] if foreground.ndim else REGION
    return Image.fromarray(np.where(region, foreground, background).astype(dtype))


def create_palette_mask(background, foreground):
    mask = create_mask(1)
    mask.putpalette([*background, *foreground])
    return mask


def create_two_label_mask(first_label, second_label):
    pixels = np.array(create_mask(first_label))
    pixels[40:60, 60:90] = second_label
    return Image.fromarray(pixels)


def add_alpha(image, alpha):
    rgba = image.convert("RGBA")
    rgba.putalpha(alpha)
    return rgba


# File name: the mask and the maximum fraction of wrong pixels.
VALID_MASKS = {
    "gray.png": (create_mask(255), 0),
    "gray.bmp": (create_mask(255), 0),
    "gray.tif": (create_mask(255), 0),
    "gray.gif": (create_mask(255), 0),
    "gray.jpg": (create_mask(255), 0),
    "gray.webp": (create_mask(255), 0),
    "01.png": (create_mask(1), 0),
    "01 rgb.png": (create_mask((1, 1, 1)), 0),
    "1-bit.png": (Image.fromarray(REGION), 0),
    "1-bit.tif": (Image.fromarray(REGION), 0),
    "16-bit 1.png": (create_mask(1, dtype=np.uint16), 0),
    "16-bit 255.png": (create_mask(255, dtype=np.uint16), 0),
    "16-bit 65535.png": (create_mask(65535, dtype=np.uint16), 0),
    "float.tif": (create_mask(1, dtype=np.float32), 0),
    "voc.png": (create_palette_mask((0, 0, 0), (128, 0, 0)), 0),
    "palette.png": (create_palette_mask((0, 0, 0), (255, 255, 255)), 0),
    "no palette.png": (Image.frombytes("P", (96, 64), REGION.tobytes()), 0),
    "unused alpha.png": (add_alpha(generate_mask(), 0), 0),
    "nearly opaque.png": (add_alpha(ANTI_ALIASED_MASK, TRANSPARENT_BORDER_ALPHA.point(lambda x: max(x, 254))), 0.002),
    "blue.png": (create_mask((0, 0, 255)), 0),
    "rgba.png": (create_mask((255, 255, 255, 255), (0, 0, 0, 255)), 0),
    "black on transparent.png": (create_mask((0, 0, 0, 255), (0, 0, 0, 0)), 0),
    "white on transparent white.png": (create_mask((255, 255, 255, 255), (255, 255, 255, 0)), 0),
    "semi-transparent red.png": (create_mask((255, 0, 0, 128), (0, 0, 0, 0)), 0),
    "rgb image with alpha.png": (add_alpha(IMAGE, generate_mask()), 0),
    "gray image with alpha.png": (add_alpha(IMAGE.convert("L"), generate_mask()).convert("LA"), 0),
    "transparent border.png": (add_alpha(generate_mask(), TRANSPARENT_BORDER_ALPHA), 0),
    "anti-aliased alpha.png": (add_alpha(create_mask(0), ANTI_ALIASED_MASK), 0.002),
    "anti-aliased.png": (ANTI_ALIASED_MASK, 0.002),
    "blurred.png": (generate_mask().filter(ImageFilter.GaussianBlur(3)), 0.01),
    "red.jpg": (create_mask((255, 0, 0)), 0.01),
    "dark green.jpg": (create_mask((0, 128, 0)), 0.01),
}

# File name: the mask and a pattern that identifies the cause in the error.
AMBIGUOUS_MASKS = {
    "ids.png": (create_two_label_mask(1, 2), r"\(0, 1, 2\)"),
    "ignore label.png": (create_two_label_mask(1, 255), "several labels"),
    "trimap.png": (create_two_label_mask(255, 128), "several labels"),
    "trimap.jpg": (create_two_label_mask(255, 128), "several labels"),
    "similar grays.png": (create_two_label_mask(255, 200), "several labels"),
    "similar colors.png": (create_two_label_mask((255, 0, 0), (255, 64, 0)), "several labels"),
    "colors.png": (create_two_label_mask((255, 0, 0), (0, 255, 0)), "several labels"),
    "colors on transparent.png": (create_two_label_mask((255, 0, 0, 255), (0, 255, 0, 255)), "several labels"),
    "thin label.png": (Image.fromarray(np.maximum(REGION * 255, np.eye(64, 96)).astype(np.uint8)), r"\(0, 1, 255\)"),
    "one and two.png": (create_mask(2, 1), "no black background"),
    "red on white.png": (create_mask((255, 0, 0), (255, 255, 255)), "no black background"),
    "viridis.png": (create_mask((253, 231, 37), (68, 1, 84)), "no black background"),
    "constant.png": (create_mask(2, 2), "value 2"),
    "black with transparent border.png": (add_alpha(create_mask(0), TRANSPARENT_BORDER_ALPHA), "opaque black"),
    "nan.tif": (create_mask(1, np.nan, np.float32), "NaN"),
    "image.png": (IMAGE, ""),
}


@pytest.mark.parametrize("file_name", VALID_MASKS)
def test_read_binary_mask_finds_foreground(file_name):
    mask, max_error_fraction = VALID_MASKS[file_name]
    path = save_image(mask, file_name)
    actual = read_binary_mask(path).pixels
    assert (actual != REGION).mean() <= max_error_fraction
    np.testing.assert_array_equal(read_binary_mask(path, invert=True).pixels, ~actual)


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("gray.png", "grey 0/255"),
        ("1-bit.png", "1-bit 0/1"),
        ("16-bit 65535.png", "deep grey 0/65535"),
        ("voc.png", "palette colour 0/128"),
        ("black on transparent.png", "black on clear 0/255"),
        ("anti-aliased.png", "grey 0/255 with soft edges"),
    ],
)
def test_read_binary_mask_reports_stored_encoding_string(file_name, expected):
    assert read_binary_mask(save_image(VALID_MASKS[file_name][0], file_name)).encoding == expected


@pytest.mark.parametrize(
    ("color", "expected"), [(0, False), (1, True), (255, True), ((255, 255, 255, 0), False), ((0, 255, 0, 255), True)]
)
def test_read_binary_mask_classifies_uniform_mask(color, expected):
    mode = "L" if isinstance(color, int) else "RGBA"
    path = save_image(Image.new(mode, (9, 9), color), "a.png")
    assert (read_binary_mask(path).pixels == expected).all()


def test_read_binary_mask_keeps_low_byte_of_16_bit_color():
    path = write_image_array("a.png", np.dstack([REGION.astype(np.uint16) * 255] * 3))
    np.testing.assert_array_equal(read_binary_mask(path).pixels, REGION)


@pytest.mark.parametrize("file_name", AMBIGUOUS_MASKS)
def test_read_binary_mask_rejects_ambiguous_mask_unless_tolerant(file_name):
    mask, cause_pattern = AMBIGUOUS_MASKS[file_name]
    path = save_image(mask, file_name)
    with pytest.raises(InputError, match=f"{file_name} .*{cause_pattern}"):
        read_binary_mask(path)
    assert read_binary_mask(path, tolerant=True).defects == ("ambiguous masks, cut at half their range",)


def test_read_binary_mask_finds_no_defects_in_real_masks(shared):
    paths = []
    for pattern in ("SBU-shadow/*/ShadowMasks/*", "COD10K-v3/*/GT_Object/*", "CASIA1/CASIA*/*/*"):
        paths += (shared / "data").glob(pattern)
    assert [read_binary_mask(path, tolerant=True).defects for path in paths] == [()] * 299
