"""Reading class IDs from mask files."""

import numpy as np
import pytest
from PIL import Image

from lowlevel_seg import InputError
from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.data.io.class_masks import read_class_mask
from tests.support.commands import assert_contains
from tests.support.images import generate_labels, generate_mask, save_image

LABELS = generate_labels()
PALETTE = np.array([[128, 128, 128], [200, 0, 0], [0, 0, 90], *[[0, 0, 0]] * 253], np.uint8)
REVERSED_GRAY_PALETTE = [[value] * 3 for value in (255, 2, 1, 0)]
SHUFFLED_PALETTE = [PALETTE[1], PALETTE[2], PALETTE[0], [255, 255, 255]]
ID_MASK = Image.fromarray(LABELS)
RGB_MASK = Image.fromarray(PALETTE[LABELS])
WITH_COLOURS = {"colours": PALETTE[:3].tolist()}


def read_class_ids(path, colours=None, ignore=255):
    return read_class_mask(path, ClassConfig(names=3, colours=colours, ignore=ignore)).pixels


def get_read_error(path, **class_config):
    with pytest.raises(InputError) as error_info:
        read_class_ids(path, **class_config)
    return str(error_info.value)


def create_palette_image(indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(np.asarray(palette, np.uint8).ravel().tolist())
    return image


@pytest.mark.parametrize(
    ("image", "class_config", "file_name"),
    [
        (ID_MASK, {}, "gray.png"),
        (ID_MASK, WITH_COLOURS, "gray.bmp"),
        (ID_MASK.convert("RGB"), {}, "gray_rgb.png"),
        (ID_MASK.convert("RGBA"), WITH_COLOURS, "gray_rgba.png"),
        (ID_MASK.convert("LA"), {}, "gray_alpha.png"),
        (Image.fromarray(LABELS.astype(np.uint16)), {}, "uint16.png"),
        (Image.fromarray(LABELS.astype(np.float32)), {}, "float32.tif"),
        (Image.fromarray(generate_labels(ignore=3)), {"ignore": 3}, "ignore_3.png"),
        (Image.fromarray(LABELS.view(np.int8).astype(np.int32)), {"ignore": -1}, "ignore_negative.tif"),
        (create_palette_image(LABELS, PALETTE), {}, "palette.png"),
        (create_palette_image(LABELS, np.roll(PALETTE, 1, 1)), WITH_COLOURS, "foreign_palette.png"),
        (create_palette_image(LABELS, PALETTE), WITH_COLOURS, "class_palette.png"),
        (create_palette_image(3 - generate_labels(ignore=3), REVERSED_GRAY_PALETTE), {}, "gray_palette.png"),
        (RGB_MASK, WITH_COLOURS, "rgb.png"),
        (RGB_MASK.quantize(4), WITH_COLOURS, "quantized.png"),
    ],
)
def test_read_class_mask_gives_same_ids_for_every_encoding(image, class_config, file_name):
    class_ids = read_class_ids(save_image(image, file_name), **class_config)
    assert class_ids.dtype == np.uint8
    np.testing.assert_array_equal(class_ids, LABELS)


def test_read_class_mask_accepts_lossless_webp():
    np.testing.assert_array_equal(read_class_ids(save_image(ID_MASK, "a.webp", lossless=True)), LABELS)


@pytest.mark.parametrize("mode", ["L", "1", "RGB", "P"])
def test_read_class_mask_rejects_binary_mask(mode):
    message = get_read_error(save_image(generate_mask().convert(mode), "a.png"))
    assert_contains(message, "a.png", "255", "binary")


@pytest.mark.parametrize(
    ("image", "file_name", "expected_fragments"),
    [
        (Image.fromarray(generate_labels(ignore=11)), "a.png", ["11", "255", "task.classes.names"]),
        (Image.fromarray(LABELS.astype(np.uint16) * 256), "a.png", ["256"]),
        (Image.fromarray(LABELS.astype(np.float32) / 2), "a.tif", ["0.5"]),
        (RGB_MASK, "a.png", ["#00005a", "task.classes.colours"]),
    ],
)
def test_read_class_mask_rejects_unknown_ids_and_colors(image, file_name, expected_fragments):
    assert_contains(get_read_error(save_image(image, file_name)), file_name, *expected_fragments)


@pytest.mark.parametrize(
    ("file_name", "save_kwargs"),
    [("a.jpg", {}), ("a.webp", {}), ("a.png", {"format": "JPEG"}), ("a.tif", {"compression": "jpeg"})],
)
def test_read_class_mask_rejects_lossy_compression(file_name, save_kwargs):
    assert_contains(get_read_error(save_image(ID_MASK, file_name, **save_kwargs)), file_name, "PNG")


@pytest.mark.parametrize(("ignore_index", "expected_fragment"), [(3, "#ffffff"), (0, "palette")])
def test_read_class_mask_rejects_palette_that_contradicts_class_colors(ignore_index, expected_fragment):
    image = create_palette_image(generate_labels(ignore=ignore_index), SHUFFLED_PALETTE)
    assert_contains(get_read_error(save_image(image, "a.png"), **WITH_COLOURS), "a.png", expected_fragment)
