"""An image with its mask, and named sets of such samples."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.config.schema import MaskOrientation
from lowlevel_seg.data.io.alignment import is_aligned_with_stored_pixels
from lowlevel_seg.data.io.binary_masks import Mask
from lowlevel_seg.data.io.decoding import read_header
from lowlevel_seg.data.io.images import read_image
from lowlevel_seg.data.io.orientation import orient_array
from lowlevel_seg.data.io.raster import ImageHeader
from lowlevel_seg.errors import InputError
from lowlevel_seg.file_digests import hash_file
from lowlevel_seg.task_types import BinaryTaskType, TaskType

VALIDATION = "validation"
# The keys of `SampleSet.excluded_files`, which results store verbatim.
MISSING_MASK = "photos with no mask"  # in a user's directory, where it is an error
EXCLUDED_IMAGES = "photos with no mask, left out"  # in a published dataset, where it is only counted
UNPAIRED_MASKS = "masks with no photo, left out"

_BINARY_TASK_TYPE = BinaryTaskType()


class Sample(Protocol):
    """An image and its mask, decoded on request."""

    @property
    def name(self) -> str: ...

    @property
    def scene(self) -> str:
        """The grouping key: samples of one scene belong to the same split."""

    @property
    def image_digest(self) -> str: ...

    @property
    def mask_digest(self) -> str: ...

    def read_image(self) -> Image.Image:
        """Return the EXIF-oriented RGB image."""

    def read_mask(self) -> Mask:
        """Return the mask, aligned with the image but at its own resolution."""


@dataclass(frozen=True)
class SampleSet:
    """The samples of one dataset in one split."""

    name: str
    samples: Sequence[Sample]
    source: str
    departures: tuple[str, ...] = ()  # its differences from the published set
    excluded_files: Mapping[str, Sequence[Path]] = field(default_factory=dict)  # by reason
    format_name: str | None = None  # of a user's dataset
    is_extra: bool = False  # whether it is one of `data.extra_tests`
    foreground_labels: tuple[str, ...] = ()  # of an export, in a binary task

    def filter_samples(self, is_kept: Sequence[bool], description: str) -> "SampleSet":
        """Return the samples flagged in `is_kept`, recording `description` of the others as a departure."""
        samples = list(compress(self.samples, is_kept))
        if not samples:
            raise InputError(f"{self.name} ({self.source}) holds nothing but {description}. Choose other data.")
        removed_count = len(self.samples) - len(samples)
        if not removed_count:
            return self
        return replace(self, samples=samples, departures=(*self.departures, f"left out {removed_count} {description}"))


@dataclass(frozen=True)
class FileSample:
    """A sample on disk. Without a mask file it is a negative. With `tolerant`, defects are counted and not errors."""

    name: str
    scene: str
    image_path: Path
    mask_path: Path | None
    invert: bool = False
    tolerant: bool = False
    task_type: TaskType = _BINARY_TASK_TYPE
    bit_depth: int | None = None
    mask_orientation: MaskOrientation | None = None  # None: `oriented`, but an error if it clearly is `stored`

    @cached_property
    def image_digest(self) -> str:
        return hash_file(self.image_path)

    @cached_property
    def mask_digest(self) -> str:
        return hash_file(self.mask_path) if self.mask_path else ""

    def read_image(self) -> Image.Image:
        return read_image(self.image_path, self.bit_depth)

    def read_mask(self) -> Mask:
        header = read_header(self.image_path)
        width, height = header.oriented_size
        if self.mask_path is None:
            return Mask(np.zeros((height, width), bool), "no mask file")
        mask = self._decode_mask(header)
        if header.orientation != 1 and not self.tolerant:
            mask = self._orient_mask(mask, header)
        return self._validate_mask_shape(mask, height, width)

    def _decode_mask(self, header: ImageHeader) -> Mask:
        assert self.mask_path is not None
        return self.task_type.read_mask(self.mask_path, self.invert, self.tolerant)

    def _is_mask_oriented(self) -> bool:
        """Return whether the decoded mask is known to match the EXIF-oriented image."""
        assert self.mask_path is not None
        return self.mask_orientation == "oriented" or read_header(self.mask_path).orientation != 1

    def _validate_mask_shape(self, mask: Mask, height: int, width: int) -> Mask:
        shape = mask.pixels.shape
        if shape == (height, width):
            return mask
        if _has_same_aspect_ratio(shape, (height, width)):
            return _add_defect(mask, "masks of another size, resized")
        is_transposed = _has_same_aspect_ratio(shape, (width, height))
        if not self.tolerant:
            remedy = "Rotate the mask to match." if is_transposed else "Give the mask its image's aspect ratio."
            raise InputError(
                f"{self.mask_path} is {shape[1]}x{shape[0]}, but its EXIF-oriented image is {width}x{height}. {remedy}"
            )
        if is_transposed:
            rotated_mask = mask.apply_transform(_select_rotation(mask.pixels, self.read_image()))
            return _add_defect(rotated_mask, "masks on their side, turned")
        return _add_defect(mask, "masks of another aspect ratio, stretched")

    def _orient_mask(self, mask: Mask, header: ImageHeader) -> Mask:
        """Apply the image's EXIF orientation to a mask that was drawn on its stored pixels."""
        if self._is_mask_oriented():
            return mask
        if self.mask_orientation == "stored":
            return mask.apply_transform(partial(orient_array, orientation=header.orientation))
        if not _has_same_aspect_ratio(mask.pixels.shape, header.stored_size[::-1]):
            return mask
        fits_oriented_size = _has_same_aspect_ratio(mask.pixels.shape, header.oriented_size[::-1])
        if not fits_oriented_size or is_aligned_with_stored_pixels(mask.pixels, self.read_image(), header.orientation):
            raise InputError(
                f"{self.mask_path} follows the stored pixels of {self.image_path}, not its EXIF orientation "
                f"{header.orientation}. Set data.mask_orientation=stored if the annotation tool ignored EXIF, "
                "or data.mask_orientation=oriented if the masks match the images as displayed."
            )
        return mask


def _add_defect(mask: Mask, defect: str) -> Mask:
    return mask._replace(defects=(*mask.defects, defect))


def _has_same_aspect_ratio(shape: tuple[int, ...], other_shape: tuple[int, ...]) -> bool:
    rounding_error = 1 / min(*shape, *other_shape)
    return abs(math.log(shape[0] * other_shape[1] / (shape[1] * other_shape[0]))) <= 0.01 + rounding_error


def _select_rotation(mask: NDArray[np.bool_], image: Image.Image) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Return the axis-swapping transform under which the mask's boundary best follows the image's edges."""
    edges = _compute_gradients(np.asarray(image.convert("L").resize(mask.shape), np.float32))
    edges /= np.hypot(*edges) + 2  # Normalizing keeps strong texture from outweighing a low-contrast boundary.

    def measure_alignment(transform: Callable[[NDArray[Any]], NDArray[Any]]) -> float:
        return float(np.abs((_compute_gradients(transform(mask)) * edges).sum(0)).sum())

    return max((partial(orient_array, orientation=orientation) for orientation in (8, 6, 5)), key=measure_alignment)


def _compute_gradients(pixels: NDArray[np.generic]) -> NDArray[np.float32]:
    return np.stack(np.gradient(cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 1)))
