import numpy as np
import pytest
from PIL import Image

from lowlevel_seg.data.io.alignment import is_aligned_with_stored_pixels
from lowlevel_seg.data.io.images import read_image
from lowlevel_seg.data.sources.catalog import DataRoot
from tests.support.images import write_oriented_pair


@pytest.mark.parametrize("dtype", [bool, np.uint8])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_alignment_distinguishes_stored_from_oriented_mask(orientation, dtype):
    image_path, mask_path, oriented_mask = write_oriented_pair(orientation, (64, 64))
    image = read_image(image_path)
    stored_mask = np.asarray(Image.open(mask_path))
    assert is_aligned_with_stored_pixels(stored_mask.astype(dtype), image, orientation)
    assert not is_aligned_with_stored_pixels(oriented_mask.astype(dtype), image, orientation)


def test_alignment_flags_real_masks_only_when_rotated(shared):
    samples = DataRoot(shared / "data").find_dataset("sbu", "test").samples
    pairs = [(sample.read_mask().pixels, sample.read_image()) for sample in samples]
    assert not any(is_aligned_with_stored_pixels(mask, image, 3) for mask, image in pairs)
    assert sum(is_aligned_with_stored_pixels(np.rot90(mask, 2), image, 3) for mask, image in pairs) >= 7
