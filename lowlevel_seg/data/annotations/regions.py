"""Rasterizes COCO's and YOLO's regions with pycocotools."""

import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask as coco_mask

from lowlevel_seg.data.annotations.base import BACKGROUND, VOID, ImageSize, LabelMapping
from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.errors import InputError
from lowlevel_seg.file_digests import hash_bytes

_MIN_POLYGON_POINTS = 3
_MAX_OVERHANG = 10  # in image sizes. Rasterizing takes memory and time in proportion to a polygon's perimeter.
# In a compressed RLE, each character has 5 bits of a count. The characters from "P" on continue in the next one.
_COMPRESSED_COUNT = re.compile(r"[P-o]{0,6}[0-O]")


class RunLengths(NamedTuple):
    """A column-major RLE, with its counts as integers or compressed."""

    size: ImageSize
    counts: list[int] | str


class Region(NamedTuple):
    """One object: polygons as flat arrays [x1, y1, x2, y2, ...], or an RLE, or None for a bounding box."""

    label: str
    geometry: list[NDArray[np.float64]] | RunLengths | None


@dataclass(frozen=True)
class RegionAnnotation:
    """An `Annotation` of unordered regions. Where classes overlap, the smaller region is on top."""

    path: Path
    regions: list[Region]
    size: ImageSize | None = None
    is_normalized: bool = False  # whether coordinates are fractions of the image size
    ignores_exif = None

    @property
    def encoding(self) -> str:
        if not self.regions:
            return "no shapes"
        return "RLE" if any(isinstance(region.geometry, RunLengths) for region in self.regions) else "polygons"

    def compute_digest(self) -> str:
        parts: list[object] = [self.size]
        for label, geometry in self.regions:
            if isinstance(geometry, list):
                parts.append((label, [hash_bytes(polygon.tobytes()) for polygon in geometry]))
            else:
                parts.append((label, geometry and tuple(geometry)))
        return hash_bytes(ascii(parts).encode())

    def rasterize(self, size: ImageSize, mapping: LabelMapping) -> UInt8Array:
        layers = []
        for region in self.regions:
            if region.label in mapping.ids or region.label == VOID:
                layers += [(region.label, rle) for rle in self._encode_region(region, size)]
        layers.sort(key=lambda layer: (layer[0] == VOID, -int(coco_mask.area(layer[1]))))
        ids = np.full(size[::-1], mapping.get_id(BACKGROUND), np.uint8, order="F")
        for label_id, group in groupby(layers, lambda layer: mapping.get_id(layer[0])):
            np.copyto(ids, np.uint8(label_id), where=coco_mask.decode(coco_mask.merge([rle for _, rle in group])) > 0)
        return np.ascontiguousarray(ids)

    def _encode_region(self, region: Region, size: ImageSize) -> list[Any]:
        """Return the region as one of pycocotools' RLEs, or as none if it has no area."""
        width, height = size
        if region.geometry is None:
            raise InputError(
                f"{self.path} has a bounding box with no outline for the label {region.label}. "
                "Draw it as a polygon or a mask, or delete it."
            )
        if isinstance(region.geometry, RunLengths):
            counts = self._read_counts(region.geometry, size)
            return [coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)]
        polygons = []
        for polygon in region.geometry:
            points = polygon.reshape(-1, 2) * (size if self.is_normalized else 1)
            validate_coordinates(points, size, self.path)
            if len(points) >= _MIN_POLYGON_POINTS:  # pycocotools would read two points as a box
                polygons.append(points.ravel().tolist())
        return [coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))] if polygons else []

    def _read_counts(self, rle: RunLengths, size: ImageSize) -> list[int]:
        """Return validated counts. Given too few, pycocotools would return uninitialized memory."""
        width, height = size
        if rle.size != size:
            raise InputError(
                f"{self.path} has an RLE of {rle.size[0]}x{rle.size[1]} for an image of {width}x{height}. "
                "Give its size as [height, width]."
            )
        counts = _decompress_counts(rle.counts) if isinstance(rle.counts, str) else rle.counts
        if sum(counts) != width * height or min(counts) < 0:
            raise InputError(
                f"{self.path} has a damaged RLE: its counts sum to {sum(counts)}, expected non-negative counts that "
                f"sum to {width * height}. Export it again."
            )
        return counts


def validate_coordinates(points: ArrayLike, size: ImageSize, path: Path) -> None:
    """Reject points (N, 2) that are too far outside an image of `size` to be an overhanging shape."""
    max_coordinate = np.abs(points).max(initial=0)
    if max_coordinate > _MAX_OVERHANG * max(size):
        raise InputError(
            f"{path} has a coordinate of magnitude {max_coordinate:g} for an image of {size[0]}x{size[1]}. "
            "Correct or delete that shape."
        )


def create_boxes_only_error(path: Path) -> InputError:
    """Return the error for an object detection export."""
    return InputError(
        f"{path} has only bounding boxes, expected polygons or masks. Outline the objects, and export a "
        "segmentation format."
    )


def _decompress_counts(text: str) -> list[int]:
    counts: list[int] = []
    for characters in _COMPRESSED_COUNT.findall(text):
        bit_count = 5 * len(characters)
        count = sum((ord(character) - ord("0") & 31) << 5 * index for index, character in enumerate(characters))
        if count >> bit_count - 1:  # two's complement
            count -= 1 << bit_count
        counts.append(count + counts[-2] if len(counts) > 2 else count)
    return counts
