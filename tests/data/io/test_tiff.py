from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from lowlevel_seg import InputError
from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.data.io.binary_masks import read_binary_mask
from lowlevel_seg.data.io.class_masks import read_class_mask
from lowlevel_seg.data.io.images import read_image, to_rgb_image
from lowlevel_seg.data.io.predictions import read_prediction
from tests.support.images import generate_image, generate_labels, generate_region

PATH = Path("a.tif")
CLASSES = ClassConfig(names=3, colours=None, ignore=255)
SCALES_TO_8_AND_16_BITS = [np.uint8(1), np.uint16(257)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"planarconfig": "separate"}, {"bigtiff": True}])
def test_float_tiff_decodes_like_8_bit_image(dtype, options):
    expected = np.asarray(generate_image())
    values = (expected / 255).astype(dtype)
    if "planarconfig" in options:
        values = np.moveaxis(values, 2, 0)
    tifffile.imwrite(PATH, values, photometric="rgb", **options)
    np.testing.assert_array_equal(read_image(PATH), expected)


@pytest.mark.parametrize("value", [np.nan, -0.5, 255])
def test_float_tiff_outside_unit_interval_is_rejected(value):
    tifffile.imwrite(PATH, np.full((8, 8, 3), value, np.float32), photometric="rgb")
    with pytest.raises(InputError, match=rf"a\.tif .*0 to 1 .*{value}"):
        read_image(PATH)


@pytest.mark.parametrize("dtype", ["int16", "uint32", "int64", "uint64", "float64"])
def test_high_bit_depth_tiff_mask_decodes_like_8_bit_mask(dtype):
    region = generate_region()
    tifffile.imwrite(PATH, region.astype(dtype))
    np.testing.assert_array_equal(read_binary_mask(PATH).pixels, region)
    tifffile.imwrite(PATH, np.dstack([region.astype(dtype)] * 3), photometric="rgb")
    np.testing.assert_array_equal(read_binary_mask(PATH).pixels, region)
    tifffile.imwrite(PATH, generate_labels().astype(dtype))
    np.testing.assert_array_equal(read_class_mask(PATH, CLASSES).pixels, generate_labels())


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
@pytest.mark.parametrize(("subfile_type", "thumbnail_index"), [(1, 0), (1, 1), (0, 1)])
def test_tiff_thumbnail_is_not_counted_as_page(subfile_type, thumbnail_index, dtype):
    pages = [(generate_region(), 0)]
    pages.insert(thumbnail_index, (generate_region((24, 16)), subfile_type))
    with tifffile.TiffWriter(PATH) as writer:
        for pixels, page_type in pages:
            writer.write(pixels.astype(dtype), subfiletype=page_type)
    np.testing.assert_array_equal(read_binary_mask(PATH).pixels, generate_region())


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.uint16])
def test_min_is_white_tiff_is_rejected_as_mask_or_prediction(dtype):
    tifffile.imwrite(PATH, generate_region().astype(dtype), photometric="miniswhite")
    for read_file in (read_binary_mask, read_prediction, lambda path: read_class_mask(path, CLASSES)):
        with pytest.raises(InputError, match=r'a\.tif .*MinIsWhite.*photometric="minisblack"'):
            read_file(PATH)
    tifffile.imwrite(PATH, generate_region().astype(dtype), photometric="minisblack")
    np.testing.assert_array_equal(read_binary_mask(PATH).pixels, generate_region())


@pytest.mark.parametrize("scale", SCALES_TO_8_AND_16_BITS)
def test_min_is_white_tiff_image_decodes_as_displayed(scale):
    image = generate_image().convert("L")
    tifffile.imwrite(PATH, np.asarray(image) * scale, photometric="miniswhite")
    np.testing.assert_array_equal(read_image(PATH), ImageOps.invert(image).convert("RGB"))


@pytest.mark.parametrize("scale", SCALES_TO_8_AND_16_BITS)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_gray_tiff_decodes_with_orientation_applied(orientation, scale):
    image = generate_image().convert("L")
    orientation_tag = (ExifTags.Base.Orientation.value, "H", 1, orientation)
    tifffile.imwrite(PATH, np.asarray(image) * scale, extratags=[orientation_tag])
    image.getexif()[ExifTags.Base.Orientation] = orientation
    expected = ImageOps.exif_transpose(image).convert("RGB")
    np.testing.assert_array_equal(read_image(PATH), expected)
    with Image.open(PATH) as unloaded_image:
        np.testing.assert_array_equal(to_rgb_image(unloaded_image), expected)


@pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_corrupt_tiff_decodes_or_raises_input_error(dtype):
    tifffile.imwrite(PATH, np.full((8, 8, 3), np.iinfo(dtype).max, dtype), compression="zlib")
    content = np.fromfile(PATH, np.uint8)
    rng = np.random.default_rng(0)
    error_messages = []
    for _ in range(100):
        corrupt_content = content.copy()
        corrupt_content[rng.integers(4, len(content), 2)] = rng.integers(0, 20, 2)
        corrupt_content.tofile(PATH)
        try:
            assert read_image(PATH).mode == "RGB"
        except InputError as error:
            error_messages.append(str(error))
    assert len(error_messages) > 10
    assert all(message.startswith("a.tif") for message in error_messages)
