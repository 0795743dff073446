import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

from lowlevel_seg.data.io.decoding import read_header
from lowlevel_seg.data.io.images import read_image
from tests.support.images import compute_mean_error, generate_image, save_image

IMAGE = generate_image()
MAX_LOSSY_ERROR = 2.5
# Each maps the displayed pixels to the pixels that a file with this orientation stores.
INVERSE_TRANSFORMS = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def create_stored_image(orientation):
    return Image.fromarray(INVERSE_TRANSFORMS[orientation](np.asarray(IMAGE)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic", "avif"])
@pytest.mark.parametrize("orientation", INVERSE_TRANSFORMS)
def test_read_image_applies_exif_orientation(suffix, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {} if suffix == "tif" else {"quality": 95, "chroma": 444}
    path = save_image(create_stored_image(orientation), f"a.{suffix}", exif=exif.tobytes(), **options)
    assert read_header(path).oriented_size == IMAGE.size
    assert compute_mean_error(read_image(path), IMAGE) < MAX_LOSSY_ERROR


def test_read_image_applies_orientation_despite_tag_of_wrong_type():
    orientation_tag = struct.pack("<HHIHH", ExifTags.Base.Orientation, 3, 1, 6, 0)
    ascii_resolution_tag = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation_tag + ascii_resolution_tag + bytes(4)
    path = save_image(create_stored_image(6), "a.jpg", exif=exif, quality=95)
    assert compute_mean_error(read_image(path), IMAGE) < MAX_LOSSY_ERROR
