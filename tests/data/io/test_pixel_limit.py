import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from lowlevel_seg import InputError
from lowlevel_seg.data.io.images import read_image
from tests.support.images import generate_image, generate_mask, save_image


@pytest.mark.parametrize("size", [23_000, 100_000])
def test_pixel_limit_is_checked_from_header(size):
    path = save_image(generate_mask(), "a.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", size, size)  # the width and height in the IHDR chunk
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"a\.png .*500 megapixels"):
        read_image(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("host_limit", [100, 4000, None])
def test_pillow_limit_is_raised_and_restored_across_threads(host_limit, monkeypatch):
    paths = [save_image(generate_image(), f"a.{suffix}") for suffix in ("png", "jpg", "tif", "gif", "webp")] * 8
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", host_limit)
    with ThreadPoolExecutor(4) as pool:
        assert {image.size for image in pool.map(read_image, paths)} == {(96, 64)}
    assert host_limit == Image.MAX_IMAGE_PIXELS


def test_import_leaves_pillow_limit_and_warning_filters_unchanged():
    program = """
import sys, warnings, cv2, numpy, pi_heif, tifffile
from PIL import Image
expected = Image.MAX_IMAGE_PIXELS, list(warnings.filters)
import lowlevel_seg.data.io.images
assert (Image.MAX_IMAGE_PIXELS, warnings.filters) == expected
assert "pillow_heif" not in sys.modules
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
