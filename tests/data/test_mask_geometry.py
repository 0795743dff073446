"""`FileSample` aligns a mask with its image's size and EXIF orientation, or raises an error."""

from functools import partial

import numpy as np
import pytest
from PIL import Image

from lowlevel_seg import InputError
from lowlevel_seg.data.cache import decode_sample
from lowlevel_seg.data.io.binary_masks import read_binary_mask
from lowlevel_seg.data.samples import FileSample
from tests.support.images import generate_image, generate_mask, generate_region, save_image, write_oriented_pair


def read_sample_mask(image_path, mask_path, **options):
    return FileSample("a", "a", image_path, mask_path, **options).read_mask()


def write_pair_with_mask_size(mask_size):
    return save_image(generate_image(), "a.png"), save_image(generate_mask(mask_size), "a_gt.png")


@pytest.mark.parametrize("mask_size", [(48, 32), (384, 256), (100, 67)])
def test_decode_sample_resizes_mask_of_different_size(mask_size):
    expected, _ = decode_sample(FileSample("a", "a", *write_pair_with_mask_size((96, 64))), 64)
    actual, statistics = decode_sample(FileSample("a", "a", *write_pair_with_mask_size(mask_size)), 64)
    assert (actual.mask != expected.mask).mean() < 0.02
    assert statistics.defects == ("masks of another size, resized",)


@pytest.mark.parametrize(("width", "height"), [(64, 64), (64, 96)])
def test_read_mask_rejects_different_aspect_ratio(width, height):
    with pytest.raises(InputError, match=rf"a_gt\.png .*{width}x{height}.*96x64"):
        read_sample_mask(*write_pair_with_mask_size((width, height)))


@pytest.mark.parametrize("transform", [np.rot90, partial(np.rot90, k=-1), np.transpose])
def test_read_mask_realigns_rotated_mask_if_tolerant(transform):
    image_path = save_image(Image.composite(generate_image(1), generate_image(), generate_mask()), "a.png")
    mask_path = save_image(Image.fromarray(transform(generate_region())), "a_gt.png")
    np.testing.assert_array_equal(read_sample_mask(image_path, mask_path, tolerant=True).pixels, generate_region())


def test_read_mask_realigns_rotated_casia_mask(shared):
    name = "Sp_D_CNN_A_sec0012_ani0007_0275"
    image_path = shared / f"data/CASIA1/Sp/{name}.jpg"
    mask_path = shared / f"data/CASIA1/CASIA 1.0 groundtruth/Sp/{name}_gt.png"
    expected = np.rot90(read_binary_mask(mask_path).pixels)
    np.testing.assert_array_equal(read_sample_mask(image_path, mask_path, tolerant=True).pixels, expected)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
@pytest.mark.parametrize("size", [(128, 64), (64, 64)])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_read_mask_requires_mask_orientation_for_mask_of_stored_pixels(orientation, size, name):
    image_path, mask_path, expected = write_oriented_pair(orientation, size, name)
    with pytest.raises(InputError, match=rf"{name}\.png .*orientation {orientation}.*mask_orientation=stored"):
        read_sample_mask(image_path, mask_path)
    np.testing.assert_array_equal(read_sample_mask(image_path, mask_path, mask_orientation="stored").pixels, expected)
    save_image(Image.fromarray(expected), mask_path)
    np.testing.assert_array_equal(read_sample_mask(image_path, mask_path).pixels, expected)


def test_read_mask_skips_alignment_check_if_declared_oriented():
    image_path, mask_path, _ = write_oriented_pair(3)
    actual = read_sample_mask(image_path, mask_path, mask_orientation="oriented").pixels
    np.testing.assert_array_equal(actual, Image.open(mask_path))


@pytest.mark.parametrize("mask_orientation", [None, "stored"])
def test_read_mask_orients_mask_with_exif_only_once(mask_orientation):
    image_path, mask_path, expected = write_oriented_pair(3)
    save_image(Image.open(mask_path).copy(), mask_path, exif=Image.open(image_path).getexif())
    actual = read_sample_mask(image_path, mask_path, mask_orientation=mask_orientation).pixels
    np.testing.assert_array_equal(actual, expected)
