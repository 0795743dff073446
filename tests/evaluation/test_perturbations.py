"""Each perturbation against another library's implementation at the stated parameters."""

import io

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

from lowlevel_seg.config.schema.evaluate import PERTURBATION_NAMES
from lowlevel_seg.errors import InputError
from lowlevel_seg.evaluation.perturbations import PERTURBATIONS

IMAGE = np.random.default_rng(0).integers(256, size=(60, 92, 3), dtype=np.uint8)


def compute_max_error(actual, expected):
    return np.abs(actual.astype(float) - expected).max()


def test_perturbation_levels_are_those_of_imdlbenco():
    assert tuple(PERTURBATIONS) == PERTURBATION_NAMES
    assert PERTURBATIONS["jpeg"].levels == (100, 90, 80, 70, 60, 50)
    assert PERTURBATIONS["blur"].levels == PERTURBATIONS["noise"].levels == (3, 7, 11, 15, 19, 23)


@pytest.mark.parametrize("quality", PERTURBATIONS["jpeg"].levels)
def test_jpeg_equals_pillow(quality):
    buffer = io.BytesIO()
    Image.fromarray(IMAGE).save(buffer, "JPEG", quality=quality)
    np.testing.assert_array_equal(PERTURBATIONS["jpeg"].apply(IMAGE, quality, 0), Image.open(buffer))


def test_jpeg_rejects_image_over_the_format_limit():
    with pytest.raises(InputError, match="65501x1"):
        PERTURBATIONS["jpeg"].apply(np.zeros((1, 65_501, 3), np.uint8), 90, 0)


@pytest.mark.parametrize("kernel_size", PERTURBATIONS["blur"].levels)
def test_blur_equals_opencv_and_stated_sigma(kernel_size):
    actual = PERTURBATIONS["blur"].apply(IMAGE, kernel_size, 0)
    np.testing.assert_array_equal(actual, cv2.GaussianBlur(IMAGE, (kernel_size, kernel_size), 0))
    if kernel_size > 7:  # OpenCV has fixed tables for smaller kernels.
        sigma = 0.3 * ((kernel_size - 1) / 2 - 1) + 0.8
        expected = gaussian_filter(IMAGE.astype(float), sigma, mode="mirror", radius=kernel_size // 2, axes=(0, 1))
        assert compute_max_error(actual, expected) < 1.5


@pytest.mark.parametrize("variance", PERTURBATIONS["noise"].levels)
def test_noise_has_stated_variance_and_independent_channels(variance):
    noise = PERTURBATIONS["noise"].apply(np.full((256, 256, 3), 128, np.uint8), variance, 0).reshape(-1, 3) - 128.0
    assert noise.mean() == pytest.approx(0, abs=0.05)
    rounding_variance = 1 / 12
    assert np.cov(noise.T) == pytest.approx((variance + rounding_variance) * np.eye(3), abs=0.02 * variance)


def test_noise_is_seeded_and_does_not_overflow():
    white = np.full((16, 16, 3), 255, np.uint8)
    first, repeated, other = (PERTURBATIONS["noise"].apply(white, 23, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)
    assert first.min() > 225


@pytest.mark.parametrize(("scale", "shape"), [(0.75, (45, 69)), (0.5, (30, 46)), (0.25, (15, 23))])
def test_resize_equals_antialiased_bilinear_interpolation(scale, shape):
    batch = torch.tensor(IMAGE).permute(2, 0, 1)[None].float()
    expected = torch.nn.functional.interpolate(batch, shape, mode="bilinear", antialias=True)[0].permute(1, 2, 0)
    assert compute_max_error(PERTURBATIONS["resize"].apply(IMAGE, scale, 0), expected.numpy()) <= 1


@settings(max_examples=25)
@given(st.sampled_from(PERTURBATION_NAMES), st.integers(1, 20), st.integers(1, 20))
def test_perturbation_accepts_any_size_and_keeps_its_input(name, height, width):
    image = IMAGE[:height, :width].copy()
    perturbed = PERTURBATIONS[name].apply(image, PERTURBATIONS[name].levels[-1], 0)
    assert (perturbed.dtype, perturbed.shape[2], perturbed.size > 0) == (np.uint8, 3, True)
    assert np.array_equal(image, IMAGE[:height, :width])
