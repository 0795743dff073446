"""Decodes TIFF files: with tifffile where samples have more than 8 bits, otherwise with Pillow."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from lowlevel_seg.data.io.orientation import get_orientation, orient_array, parse_orientation
from lowlevel_seg.data.io.pixel_limit import validate_pixel_count
from lowlevel_seg.data.io.raster import ImageHeader, MultiplePagesError, Raster

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GRAY_OR_RGB = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_MAX_CHANNEL_COUNT = 4


def read_tiff_header(file: BinaryIO) -> ImageHeader:
    """Read the size, orientation and kind of compression of the main page."""
    with _open_main_page(file) as page:
        if _is_high_bit_depth(page):
            orientation = _get_page_orientation(page)
        else:
            orientation = get_orientation(_open_in_pillow(file, page))
        is_lossy = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        return ImageHeader((page.imagewidth, page.imagelength), orientation, is_lossy)


def decode_tiff(file: BinaryIO) -> Raster:
    """Decode the main page, and apply its orientation."""
    with _open_main_page(file) as page:
        is_min_white = page.photometric == PHOTOMETRIC.MINISWHITE
        if not _is_high_bit_depth(page):
            image = _open_in_pillow(file, page)
            image.load()
            return Raster(image, None, is_min_white)
        values = _decode_samples(page)
        return Raster(orient_array(values, _get_page_orientation(page)), _get_stated_bit_depth(page), is_min_white)


@contextmanager
def _open_main_page(file: BinaryIO) -> Iterator[TiffPage]:
    with TiffFile(file) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        if not pages:
            raise ValueError("it has no pages")
        main_page = max(pages, key=lambda page: page.imagewidth * page.imagelength)
        extra_page_count = sum(page is not main_page and not _is_auxiliary_page(page, main_page) for page in pages)
        if extra_page_count:
            raise MultiplePagesError(1 + extra_page_count)
        validate_pixel_count(main_page.imagewidth * main_page.imagelength)
        yield main_page


def _is_auxiliary_page(page: TiffPage, main_page: TiffPage) -> bool:
    """Return whether `page` is a transparency mask or a thumbnail, which not every writer tags as one."""
    scale = page.imagewidth / main_page.imagewidth
    is_thumbnail = scale <= 0.5 and math.isclose(page.imagelength, scale * main_page.imagelength, abs_tol=1)
    return bool(page.is_reduced or page.is_mask or is_thumbnail)


def _is_high_bit_depth(page: TiffPage) -> bool:
    return isinstance(page.bitspersample, int) and page.bitspersample > 8 and page.photometric in _GRAY_OR_RGB


def _open_in_pillow(file: BinaryIO, page: TiffPage) -> Image.Image:
    # Given a path, Pillow before 13.1 memory-maps a rotated gray TIFF with its width and height swapped.
    image = Image.open(file, formats=["TIFF"])
    image.seek(page.index)
    return image


def _get_page_orientation(page: TiffPage) -> int:
    return parse_orientation(page.tags.valueof("Orientation"))


def _decode_samples(page: TiffPage) -> NDArray[Any]:
    if page.imagedepth > 1:
        raise MultiplePagesError(page.imagedepth)
    if not 1 <= page.samplesperpixel <= _MAX_CHANNEL_COUNT or page.dtype is None or page.dtype.kind not in "uif":
        raise ValueError(f"it has {page.samplesperpixel} channels of {page.dtype}")
    values = page.asarray(maxworkers=1)
    if not values.size:
        raise ValueError("it has no pixels")
    return np.moveaxis(values, 0, -1) if page.axes.startswith("S") else values


def _get_stated_bit_depth(page: TiffPage) -> int | None:
    if page.bitspersample < 16:
        return page.bitspersample
    # Unless it is 2**n - 1, this tag is the maximum of the data and not of the range.
    max_value = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    return next((bit_depth for bit_depth in range(8, 16) if max_value == 2**bit_depth - 1), None)
