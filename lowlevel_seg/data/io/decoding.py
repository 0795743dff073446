"""Opens and decodes image files, and reports each failure as an `InputError` that names the file."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from pi_heif import register_heif_opener
from PIL import Image

from lowlevel_seg.data.io import tiff
from lowlevel_seg.data.io.orientation import apply_exif_orientation, get_orientation, orient_array
from lowlevel_seg.data.io.pixel_limit import MAX_PIXELS, raised_pillow_limit, validate_pixel_count
from lowlevel_seg.data.io.raster import ImageHeader, MultiplePagesError, Raster
from lowlevel_seg.errors import InputError

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "AVIF", "HEIF", "GIF", "PPM")
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF", "HEIF")
#: What Pillow, tifffile and their codecs raise for a damaged file.
_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    ArithmeticError,
    struct.error,
)
_PNG_SIGNATURE_LENGTH = 8
_PNG_BIT_DEPTH_OFFSET = 24
_NETPBM_MAX_VALUE = re.compile(rb"P[2356](?:(?:\s|#.*\n)+(\d+)){3}")
_NETPBM_HEADER_LENGTH = 4096

register_heif_opener()


@contextmanager
def report_decoding_errors(name: object) -> Iterator[None]:
    """Convert a decoder's exceptions to an `InputError` whose message starts with `name`."""
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(
            f"{name} has over {MAX_PIXELS // 10**6} megapixels. Resize it or split it into tiles."
        ) from None
    except MultiplePagesError as error:
        raise InputError(
            f"{name} has {error.page_count} pages or frames, expected 1. Save the one to use as a separate file."
        ) from None
    except Image.UnidentifiedImageError as error:
        raise InputError(
            f"{name} cannot be read (it is damaged, or not in a supported image format). "
            "Convert it to PNG, JPEG or TIFF, or remove it."
        ) from error
    except _DECODING_ERRORS as error:
        raise InputError(f"{name} cannot be read ({str(error).strip()}). Replace or remove it.") from error


def read_header(path: Path) -> ImageHeader:
    """Read the size, orientation and kind of compression, from the file's content and not its suffix."""
    with _open_file(path) as file:
        if _is_tiff(file):
            return tiff.read_tiff_header(file)
        image = _open_in_pillow(file)
        orientation = get_orientation(image)
        is_lossy = b"VP8L" not in _read_bytes(file) if image.format == "WEBP" else image.format in _LOSSY_FORMATS
        return ImageHeader(image.size, orientation, is_lossy)


def read_oriented_raster(path: Path, min_size: int | None = None) -> Raster:
    """Decode the file's pixels without loss of precision, and apply its EXIF orientation.

    With `min_size`, a JPEG is decoded faster, at the smallest scale whose width and height are at least that.
    """
    with _open_file(path) as file:
        if _is_tiff(file):
            return tiff.decode_tiff(file)
        image = _open_in_pillow(file)
        if image.format == "PNG" and _read_bytes(file, _PNG_BIT_DEPTH_OFFSET, 1) == bytes([16]):
            return _decode_16_bit_png(file, image)
        if image.format == "PPM":
            max_value = _read_netpbm_max_value(file)
            if max_value > 255:
                return _decode_16_bit_netpbm(file, max_value)
        if min_size and image.format in ("JPEG", "MPO"):
            image.draft(None, (min_size, min_size))
        image.load()
        return Raster(np.asarray(image) if image.mode == "F" else apply_exif_orientation(image))


def read_label_pixels(path: Path) -> Raster:
    """Decode a mask or a prediction, and reject a file whose stored and displayed values differ."""
    raster = read_oriented_raster(path)
    if raster.is_min_white:
        raise InputError(
            f"{path} is tagged PhotometricInterpretation=MinIsWhite, so it displays as the inverse of its stored "
            'values. To use the stored values, save it with photometric="minisblack" in tifffile; '
            "to use the displayed ones, convert it to PNG."
        )
    return raster


@contextmanager
def _open_file(path: Path) -> Iterator[BinaryIO]:
    with report_decoding_errors(path), raised_pillow_limit, path.open("rb") as file:
        yield file


def _read_bytes(file: BinaryIO, offset: int = 0, length: int = -1) -> bytes:
    """Read without moving the file offset, on which the decoder depends."""
    original_offset = file.tell()
    file.seek(offset)
    content = file.read(length)
    file.seek(original_offset)
    return content


def _is_tiff(file: BinaryIO) -> bool:
    return _read_bytes(file, 0, 4) in tiff.SIGNATURES


def _open_in_pillow(file: BinaryIO) -> Image.Image:
    image = Image.open(file, formats=_PILLOW_FORMATS)
    validate_pixel_count(image.width * image.height)
    # The additional frames of a camera's MPO are previews, depth maps or gain maps.
    frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    if frame_count > 1:
        raise MultiplePagesError(frame_count)
    return image


def _decode_with_opencv(file: BinaryIO) -> NDArray[Any]:
    values = cv2.imdecode(np.frombuffer(_read_bytes(file), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("its pixel data is damaged")
    if values.ndim == 2:
        return values
    bgra_to_rgba = [2, 1, 0, 3]
    return values[..., bgra_to_rgba[: values.shape[2]]]


def _decode_16_bit_png(file: BinaryIO, image: Image.Image) -> Raster:
    image.load()  # Pillow reports why a file is damaged, and finds EXIF that follows the pixel data
    values = np.asarray(image) if image.mode.startswith("I") else _decode_with_opencv(file)
    bit_depth = _read_significant_bits(file)
    if bit_depth:
        # The PNG specification scales such samples to 16 bits, which leaves the low bits of dark ones at 0 or 1.
        # Some cameras store them unscaled.
        colors = np.atleast_3d(values)[..., :3]
        is_scaled = colors.max() >= 2**bit_depth or (colors % 2 ** (16 - bit_depth)).max() <= 1
        bit_depth = 16 if is_scaled else bit_depth
    return Raster(orient_array(values, get_orientation(image)), bit_depth)


def _read_significant_bits(file: BinaryIO) -> int | None:
    """Return the bit depth in a PNG's sBIT chunk, which Pillow does not expose."""
    offset = _PNG_SIGNATURE_LENGTH
    while True:
        length, chunk_type, bit_depth = struct.unpack(">I4sB", _read_bytes(file, offset, 9))
        if chunk_type == b"sBIT":
            return bit_depth if 1 <= bit_depth <= 16 else None
        if chunk_type == b"IDAT":
            return None
        offset += length + 12  # with the length, type and CRC fields


def _read_netpbm_max_value(file: BinaryIO) -> int:
    match = _NETPBM_MAX_VALUE.match(_read_bytes(file, 0, _NETPBM_HEADER_LENGTH))
    return int(match[1]) if match else 1


def _decode_16_bit_netpbm(file: BinaryIO, max_value: int) -> Raster:
    values = _decode_with_opencv(file)
    if max_value == 65535:  # every writer's default, so it does not indicate the bit depth
        return Raster(values)
    return Raster(values.astype(np.float32) / max_value)
