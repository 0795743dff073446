"""Training augmentation: crops, scale jitter and color jitter."""

import colorsys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from lowlevel_seg.data.sampling import EpochSampler, SampleRequest
from lowlevel_seg.data.torch_datasets import TrainDataset
from lowlevel_seg.data.transforms import RandomResizedCrop, RandomScaleCrop
from tests.support.images import generate_labels


def build_dataset(image, mask, sample_count=1, crop=1.0, jitter=0.0):
    return TrainDataset([[(image, mask)] * sample_count], RandomResizedCrop(crop, jitter))


def sample_epoch(image, mask, sample_count, seed, crop, jitter=0.0, is_centered=False):
    """Yield (is_flipped, image, mask) for `sample_count` random augmentations of one binary sample."""
    dataset = build_dataset(image, mask, sample_count, crop, jitter)
    for request in EpochSampler(sample_count, seed, True):
        if is_centered:
            request = request._replace(crop_offset=(0.5, 0.5))
        yield request.flip, *dataset[request][0]


def apply_color_jitter(image, offsets):
    """Apply `jitter=0.3`, with brightness, contrast, saturation and hue `offsets` in [-1, 1]."""
    dataset = build_dataset(image, image[..., 0] > 0, jitter=0.3)
    return dataset[SampleRequest(0, False, 0, color_jitter=tuple(offsets))][0][0]


def crop_multiclass_sample(image, mask, size, flip, seed):
    return RandomScaleCrop(size, seed)([(image, mask)], SampleRequest(0, flip, 0))[0]


@given(st.integers(2, 12), st.floats(0.3, 1), st.integers(0, 99))
def test_crop_takes_same_window_of_image_and_mask_without_resampling(size, crop, seed):
    pixel_indices = np.arange(size * size, dtype=np.uint8).reshape(size, size)
    crop_size = round(crop * size)
    tops = set()
    lefts = set()
    for is_flipped, image, mask in sample_epoch(np.dstack([pixel_indices] * 3), pixel_indices, 200, seed, crop):
        top, left = divmod(int(mask.min()), size)
        window = pixel_indices[top : top + crop_size, left : left + crop_size]
        assert np.array_equal(mask, np.fliplr(window) if is_flipped else window)
        assert image.shape == (crop_size, crop_size, 3)
        assert (image == mask[..., None]).all()
        tops.add(top)
        lefts.add(left)
    # Every offset must occur, or the image borders would never be trained on.
    assert tops == lefts == set(range(size - crop_size + 1))


@settings(max_examples=25)
@given(st.floats(0.4, 1), st.floats(0.01, 0.5), st.integers(0, 99))
def test_jitter_keeps_image_and_mask_aligned_at_fixed_size(crop, jitter, seed):
    checkerboard = np.kron(np.indices((6, 6)).sum(0) % 2, np.ones((16, 16))).astype(bool)
    source_image = np.dstack([np.where(checkerboard, 160, 40).astype(np.uint8)] * 3)
    for _, image, mask in sample_epoch(source_image, checkerboard, 6, seed, crop, jitter):
        assert (image.dtype, mask.dtype) == (np.uint8, bool)
        assert image.shape[:2] == mask.shape == (round(crop * 96),) * 2
        threshold = (image[mask].mean() + image[~mask].mean()) / 2
        assert np.mean((image[..., 0] > threshold) != mask) < 0.02


def test_jitter_scales_height_and_width_independently_over_full_range():
    image = np.zeros((300, 300, 3), np.uint8)
    square_mask = np.pad(np.ones((30, 30), bool), 135)
    samples = sample_epoch(image, square_mask, 100, seed=0, crop=0.5, jitter=0.3, is_centered=True)
    masks = np.stack([mask for _, _, mask in samples])
    log_height_scales = np.log(masks.any(2).sum(1) / 30)
    log_width_scales = np.log(masks.any(1).sum(1) / 30)
    for log_scales in (log_height_scales, log_width_scales):
        assert (log_scales.min(), log_scales.max()) == pytest.approx((-0.3, 0.3), abs=0.05)
    assert abs(np.corrcoef(log_height_scales, log_width_scales)[0, 1]) < 0.3


@pytest.mark.parametrize("offset", [-1, 0.5])
def test_color_jitter_matches_pillow(offset):
    image = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    for index, enhancer in enumerate([ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color]):
        expected = np.asarray(enhancer(Image.fromarray(image)).enhance(1 + 0.3 * offset), int)
        np.testing.assert_allclose(apply_color_jitter(image, offset * np.eye(4)[index]), expected, atol=2, rtol=0)


def test_color_jitter_shifts_hue_by_a_fifth_of_jitter():
    green_image = np.full((4, 4, 3), (40, 200, 40), np.uint8)
    color = apply_color_jitter(green_image, (0, 0, 0, 1))[0, 0]
    hue, _, _ = colorsys.rgb_to_hsv(*color / 255)
    assert hue == pytest.approx(1 / 3 + 0.3 / 5, abs=0.005)


@given(st.integers(0, 999), st.booleans())
def test_multiclass_crop_keeps_image_and_mask_aligned(seed, flip):
    source_mask = generate_labels((120, 90), ignore=2)
    # The channels encode the class, the source row and the source column.
    source_image = np.dstack([source_mask * 50, *np.indices(source_mask.shape, np.uint8)])
    image, mask = crop_multiclass_sample(source_image, source_mask, 80, flip, seed)
    image = image.astype(int)
    is_valid = mask != 255
    assert np.mean(np.abs(image[..., 0] - 50.0 * mask)[is_valid] <= 25) > 0.93
    assert (np.abs(image[~is_valid] - 118) <= 60).all()  # The padding is near the mean color.

    top, bottom = np.flatnonzero(is_valid.any(1))[[1, -2]]
    left, right = np.flatnonzero(is_valid.any(0))[[1, -2]]
    vertical_stride = (image[bottom, right, 1] - image[top, left, 1]) / (bottom - top)
    horizontal_stride = (image[bottom, right, 2] - image[top, left, 2]) / (right - left)
    assert 0.48 < vertical_stride < 2.05
    assert horizontal_stride == pytest.approx(-vertical_stride if flip else vertical_stride, abs=0.06)
