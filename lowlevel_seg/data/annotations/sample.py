"""A sample whose mask is rasterized from an export's annotation."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lowlevel_seg.data.annotations.base import Annotation, ImageSize, LabelMapping
from lowlevel_seg.data.annotations.mask_files import MaskFileAnnotation
from lowlevel_seg.data.io.binary_masks import Mask, create_binary_mask
from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.data.io.raster import ImageHeader
from lowlevel_seg.data.samples import FileSample
from lowlevel_seg.errors import InputError


@dataclass(frozen=True, kw_only=True)
class AnnotatedSample(FileSample):
    """A `FileSample` whose `mask_path` holds `annotation`.

    It is rasterized once. Validation and uncached training read the mask in every epoch, from a compressed copy.
    """

    annotation: Annotation
    mapping: LabelMapping
    # Not a `cached_property`, which before Python 3.12 has one lock for all instances and would serialize the threads.
    _compressed_ids: list[tuple[tuple[int, ...], bytes]] = field(
        default_factory=list, init=False, repr=False, compare=False
    )

    @cached_property
    def mask_digest(self) -> str:
        return self.annotation.compute_digest()

    def _decode_mask(self, header: ImageHeader) -> Mask:
        ids = self._read_ids(header)
        if self.task_type.foreground_label is None:
            return Mask(ids, self.annotation.encoding)
        return create_binary_mask(ids, self.annotation.encoding, self.invert)

    def _is_mask_oriented(self) -> bool:
        if isinstance(self.annotation, MaskFileAnnotation):
            return super()._is_mask_oriented()
        if self.mask_orientation:
            return self.mask_orientation == "oriented"
        return self.annotation.ignores_exif is False

    def _read_ids(self, header: ImageHeader) -> UInt8Array:
        if self._compressed_ids:
            shape, content = self._compressed_ids[0]
            return np.frombuffer(bytearray(zlib.decompress(content)), np.uint8).reshape(shape)
        ids = self.annotation.rasterize(self._get_canvas_size(header), self.mapping)
        self._compressed_ids.append((ids.shape, zlib.compress(ids.data, 1)))
        return ids

    def _get_canvas_size(self, header: ImageHeader) -> ImageSize:
        """Return the size that the annotation's coordinates refer to, which must be the image's."""
        expected_size = header.stored_size if self.mask_orientation == "stored" else header.oriented_size
        size = self.annotation.size or expected_size
        if size != expected_size:
            remedy = "Use the image that was annotated, or export again."
            if size in (header.stored_size, header.oriented_size):
                orientation = "stored" if size == header.stored_size else "oriented"
                remedy = f"It has EXIF orientation {header.orientation}: set data.mask_orientation={orientation}."
            raise InputError(
                f"{self.annotation.path} states {size[0]}x{size[1]} for {self.image_path}, which is "
                f"{expected_size[0]}x{expected_size[1]}. {remedy}"
            )
        return size
