"""Reads an input image as 8-bit RGB, from a file, its content, a Pillow image, an array or a tensor."""

import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from lowlevel_seg.data.io.bit_depth import is_bit_depth_ambiguous, scale_to_8_bits
from lowlevel_seg.data.io.decoding import read_oriented_raster, report_decoding_errors
from lowlevel_seg.data.io.orientation import apply_exif_orientation
from lowlevel_seg.data.io.raster import Raster
from lowlevel_seg.data.io.tensors import is_tensor, tensor_to_array
from lowlevel_seg.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

UInt8Array = NDArray[np.uint8]
ImageInput: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | IO[bytes] | Image.Image | NDArray[Any] | Tensor"

_SUPPORTED_EXTENSIONS = "jpg jpeg jpe jfif mpo png apng tif tiff bmp webp heic heif hif avif gif ppm pgm pbm pnm"
_UNSUPPORTED_EXTENSIONS = (
    "jp2 j2k j2c jpc jpf jpx jph jxl jxr wdp jls exr hdr pfm pam psd psb xcf tga pcx dds dib qoi sgi ras "
    "dcm dicom fits fit svs ndpi czi nd2 "
    "raw dng cr2 cr3 crw nef nrw arw sr2 srf orf raf rw2 pef srw x3f 3fr iiq"
)
SUFFIXES = frozenset(f".{extension}" for extension in _SUPPORTED_EXTENSIONS.split())
#: Image formats with no decoder here. Their files are listed too, so that an error names them.
UNSUPPORTED_SUFFIXES = frozenset(f".{extension}" for extension in _UNSUPPORTED_EXTENSIONS.split())
#: The gray value that pads an image that is smaller than a crop or a window.
PADDING_VALUE = 118
_IN_MEMORY_NAME = "The image"
_BYTES_TYPES = (bytes, bytearray, memoryview)


class _InMemoryFile:
    """A file's content, with the two methods of `Path` that decoding calls."""

    def __init__(self, content: bytes, name: str) -> None:
        self._content = content
        self._name = name

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self._content)

    def __str__(self) -> str:
        return self._name


def read_image(path: Path, bit_depth: int | None = None, min_size: int | None = None) -> Image.Image:
    """Read a file as an EXIF-oriented, 8-bit RGB image.

    Args:
        path: The image file. Its content determines the format.
        bit_depth: The significant bits of samples wider than 8 bits, if the file does not state them.
        min_size: Allows decoding a JPEG at a reduced scale, with a width and height of at least `min_size`.

    Raises:
        InputError: The file is unreadable or too large, or its bit depth is ambiguous.
    """
    return raster_to_rgb(read_oriented_raster(path, min_size), bit_depth, path)


def to_rgb_image(image: ImageInput, bit_depth: int | None = None) -> Image.Image:
    """Convert one image to 8-bit RGB, as `read_image` does a file.

    Args:
        image: A path, a file's bytes, a binary file object, a Pillow image, a uint8 or uint16 array (H, W) or
            (H, W, C), or a tensor (C, H, W) of those types or of floats from 0 to 1.
        bit_depth: As for `read_image`.

    Raises:
        InputError: `image` has another type or shape, or cannot be decoded.
    """
    if is_tensor(image):
        return to_rgb_image(tensor_to_array(image), bit_depth)
    if isinstance(image, np.ndarray):
        return raster_to_rgb(_wrap_array(image), bit_depth, _IN_MEMORY_NAME)
    if isinstance(image, Image.Image):
        return raster_to_rgb(_load_pillow_image(image), bit_depth, _IN_MEMORY_NAME)
    if isinstance(image, str | os.PathLike):
        return read_image(Path(os.path.expanduser(os.fsdecode(image))), bit_depth)
    if isinstance(image, _BYTES_TYPES):
        return _decode_bytes(bytes(image), _IN_MEMORY_NAME, bit_depth)
    if hasattr(image, "read"):
        return _decode_file_object(image, bit_depth)
    raise InputError(
        "Expected a path, bytes, a binary file object, a Pillow image, a NumPy array or a tensor as the image, "
        f"not {type(image).__name__}."
    )


def is_image_collection(value: object) -> bool:
    """Return whether `value` is an iterable of images, rather than one image."""
    if isinstance(value, np.ndarray):
        return value.ndim == 4 or (value.ndim == 1 and value.dtype.kind in "OU")  # a batch, or an array of paths
    if is_tensor(value):
        return value.ndim == 4
    is_single_value = isinstance(value, (str, *_BYTES_TYPES, Mapping)) or hasattr(value, "read")
    return isinstance(value, Iterable) and not is_single_value


def raster_to_rgb(raster: Raster, bit_depth: int | None, name: object) -> Image.Image:
    """Convert decoded pixels to an 8-bit RGB image. Error messages start with `name`."""
    if isinstance(raster.pixels, np.ndarray):
        values = _scale_colors(drop_alpha(raster.pixels), raster.bit_depth or bit_depth, name)
        image = Image.fromarray(255 - values if raster.is_min_white else values)
    else:
        image = raster.pixels
    with report_decoding_errors(name):
        if image.mode == "P":
            image = image.convert("RGBA")  # direct conversion to RGB warns if the palette has transparency
        return image if image.mode == "RGB" else image.convert("RGB")


def drop_alpha(values: NDArray[Any]) -> NDArray[Any]:
    """Return the gray (H, W) or RGB (H, W, 3) channels of an array with one to four channels."""
    if values.ndim == 2:
        return values
    return values[..., :3] if values.shape[2] >= 3 else values[..., 0]


def resize_to_square(image: Image.Image, size: int) -> UInt8Array:
    """Resize an RGB image to the network's uint8 input (size, size, 3)."""
    return np.array(image.resize((size, size), Image.Resampling.BILINEAR))


def _scale_colors(values: NDArray[Any], bit_depth: int | None, name: object) -> UInt8Array:
    if not bit_depth and values.min() >= 0 and is_bit_depth_ambiguous(values):
        max_value = int(values.max())
        likely_bit_depth = next(depth for depth in (8, 10, 12, 14) if max_value < 2**depth)
        raise InputError(
            f"{name} states no bit depth, and its maximum value is {max_value} of 65535. Set bit_depth to the "
            f"camera's depth, such as bit_depth={likely_bit_depth}, or bit_depth=16 if the image is that dark."
        )
    return scale_to_8_bits(values, bit_depth, name)


def _decode_bytes(content: bytes, name: str, bit_depth: int | None) -> Image.Image:
    return read_image(cast(Path, _InMemoryFile(content, name)), bit_depth)


def _decode_file_object(file: Any, bit_depth: int | None) -> Image.Image:
    """Decode `file` from its start if it is seekable, as Pillow does, and leave it open."""
    file_name = getattr(file, "name", None)
    name = file_name if isinstance(file_name, str) else _IN_MEMORY_NAME
    if isinstance(file, io.TextIOBase):
        raise InputError(f'{name} is open in text mode, expected binary. Open it with mode "rb".')
    with report_decoding_errors(name):
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        content = bytes(file.read())
    return _decode_bytes(content, name, bit_depth)


def _wrap_array(values: NDArray[Any]) -> Raster:
    is_image_shaped = values.ndim >= 2 and values.shape[2:] in ((), (3,), (4,)) and values.size > 0
    if values.dtype not in (np.uint8, np.uint16) or not is_image_shaped:
        raise InputError(
            f"Expected a uint8 array, or a uint16 one, of (H, W) or (H, W, 3), not {values.dtype} of {values.shape}."
        )
    return Raster(Image.fromarray(values) if values.dtype == np.uint8 else values)


def _load_pillow_image(image: Image.Image) -> Raster:
    if not image.width or not image.height:
        raise InputError(f"{_IN_MEMORY_NAME} is {image.width}x{image.height}, expected at least 1x1.")
    # Pillow would truncate 16-bit color, and before 13.1 misread a rotated gray TIFF.
    if isinstance(image, ImageFile.ImageFile) and image.format in ("PNG", "TIFF"):
        is_unloaded_file = bool(image.tile) and os.path.isfile(image.filename)
        if is_unloaded_file and not getattr(image, "is_animated", False):
            return read_oriented_raster(Path(os.fsdecode(image.filename)))
    with report_decoding_errors(_IN_MEMORY_NAME):
        if isinstance(image, ImageFile.ImageFile) and image.tile and image.fp is None:
            raise ValueError("its file is closed")
        image.load()
        image = apply_exif_orientation(image)
    # Pillow's own conversion clips these modes instead of scaling them.
    return Raster(np.asarray(image) if image.mode == "F" or image.mode.startswith("I") else image)
