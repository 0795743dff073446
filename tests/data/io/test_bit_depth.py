"""Samples of more than 8 bits decode to the 8-bit image that they were scaled from, or raise an error."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from lowlevel_seg import InputError
from lowlevel_seg.data.io.bit_depth import scale_to_8_bits
from lowlevel_seg.data.io.images import read_image, to_rgb_image
from tests.support.images import generate_image, save_image, scale_to_bit_depth, write_image_array

IMAGES = {"gray": np.asarray(generate_image().convert("L")), "rgb": np.asarray(generate_image())}
PNG_HEADER_LENGTH = 33  # the signature and the IHDR chunk


def write_png_with_sbit(values, bit_depth):
    path = write_image_array("a.png", values)
    channel_count = 3 if values.ndim == 3 else 1
    payload = b"sBIT" + bytes([bit_depth] * channel_count)
    chunk = struct.pack(">I", channel_count) + payload + struct.pack(">I", zlib.crc32(payload))
    content = path.read_bytes()
    path.write_bytes(content[:PNG_HEADER_LENGTH] + chunk + content[PNG_HEADER_LENGTH:])
    return path


def write_tiff_with_max_sample_value(values, bit_depth):
    tifffile.imwrite("a.tif", values, extratags=[(ExifTags.Base.MaxSampleValue.value, "H", 1, 2**bit_depth - 1)])
    return Path("a.tif")


def write_netpbm(values, bit_depth):
    magic_number = "P6" if values.ndim == 3 else "P5"
    header = f"{magic_number}\n# camera 1\n96 64\n{2**bit_depth - 1}\n"
    path = Path("a.pnm")
    path.write_bytes(header.encode() + values.astype(">u2" if bit_depth > 8 else np.uint8).tobytes())
    return path


def assert_rgb_equal(actual, expected):
    np.testing.assert_array_equal(actual, Image.fromarray(expected).convert("RGB"))


@pytest.mark.parametrize("suffix", ["png", "tif", "pnm"])
@pytest.mark.parametrize("mode", IMAGES)
@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14])
def test_read_image_requires_bit_depth_if_file_states_none(bit_depth, mode, suffix):
    path = write_image_array(f"a.{suffix}", scale_to_bit_depth(IMAGES[mode], bit_depth))
    with pytest.raises(InputError, match=rf"a\.{suffix} .*bit_depth={bit_depth}\b"):
        read_image(path)
    assert_rgb_equal(read_image(path, bit_depth), IMAGES[mode])


@pytest.mark.parametrize("write_file", [write_png_with_sbit, write_tiff_with_max_sample_value, write_netpbm])
@pytest.mark.parametrize("mode", IMAGES)
@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14])
def test_read_image_prefers_bit_depth_stated_in_file(bit_depth, mode, write_file):
    path = write_file(scale_to_bit_depth(IMAGES[mode], bit_depth), bit_depth)
    assert_rgb_equal(read_image(path), IMAGES[mode])
    assert_rgb_equal(read_image(path, bit_depth=16), IMAGES[mode])


@pytest.mark.parametrize("mode", IMAGES)
@pytest.mark.parametrize("bit_depth", [10, 12, 14])
def test_read_image_scales_packed_tiff_by_bits_per_sample(bit_depth, mode):
    tifffile.imwrite("a.tif", scale_to_bit_depth(IMAGES[mode], bit_depth), bitspersample=bit_depth)
    assert_rgb_equal(read_image(Path("a.tif")), IMAGES[mode])


@pytest.mark.parametrize("divisor", [1, 20])
def test_read_image_does_not_rescale_png_already_scaled_to_16_bits(divisor):
    expected = IMAGES["rgb"] // divisor
    values = np.rint(scale_to_bit_depth(expected, 12) / 4095 * 65535).astype(np.uint16)
    assert_rgb_equal(read_image(write_png_with_sbit(values, 12)), expected)


@pytest.mark.parametrize(("offset", "bit_depth"), [(0, None), (3, 16)])
def test_read_image_keeps_dark_16_bit_image_dark(offset, bit_depth):
    expected = IMAGES["gray"] // 20
    path = write_image_array("a.png", scale_to_bit_depth(expected, 16) + offset)
    assert_rgb_equal(read_image(path, bit_depth), expected)


def test_read_image_ignores_bit_depth_for_8_bit_file():
    assert_rgb_equal(read_image(save_image(generate_image(), "a.png"), 12), IMAGES["rgb"])


def test_read_image_rejects_values_above_bit_depth():
    path = write_image_array("a.png", scale_to_bit_depth(IMAGES["gray"], 12))
    with pytest.raises(InputError, match=r"a\.png .*0 to 1023.*bit_depth=10"):
        read_image(path, 10)


@pytest.mark.parametrize("mode", IMAGES)
def test_to_rgb_image_requires_bit_depth_for_image_in_memory(mode):
    values = scale_to_bit_depth(IMAGES[mode], 12)
    images = [values, Image.open(write_image_array("a.png", values))]
    if mode == "gray":  # Pillow has no 16-bit color mode
        images.append(Image.fromarray(values))
    for image in images:
        with pytest.raises(InputError, match="bit_depth=12"):
            to_rgb_image(image)
        assert_rgb_equal(to_rgb_image(image, 12), IMAGES[mode])


@given(bit_depth=st.integers(8, 16), seed=st.integers(0, 2**32))
def test_scale_to_8_bits_rounds_to_nearest(bit_depth, seed):
    values = np.random.default_rng(seed).integers(2**bit_depth, size=(8, 8), dtype=np.uint16)
    expected = values / (2**bit_depth - 1) * 255
    assert np.abs(scale_to_8_bits(values, bit_depth, "a") - expected).max() <= 0.5001
