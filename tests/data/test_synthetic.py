"""Generated binary datasets."""

from types import SimpleNamespace

import numpy as np
import pytest

from lowlevel_seg.data.sources import synthetic


def render_images(subject, split, seed):
    """Return the bytes of three newly rendered images, after checking their masks' foreground fraction."""
    synthetic._render_sample.cache_clear()
    task = SimpleNamespace(subject=subject, class_names=())
    samples = synthetic.generate_sample_set(task, split, 3, seed, 64).samples
    assert all(0.03 < sample.read_mask().pixels.mean() < 0.5 for sample in samples)
    return [np.asarray(sample.read_image()).tobytes() for sample in samples]


@pytest.mark.parametrize("subject", ["camouflage", "shadow", "defocus", "forgery"])
def test_synthetic_images_are_determined_by_split_and_seed(subject):
    images = render_images(subject, "train", 0)
    assert render_images(subject, "train", 0) == images
    assert len({*images, *render_images(subject, "test", 0), *render_images(subject, "train", 1)}) == 9
