"""Reads LabelMe JSON: one file per image, with shapes that are drawn in order."""

import base64
import io
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field, PositiveInt

from lowlevel_seg.data.annotations.base import (
    BACKGROUND,
    AnnotatedImage,
    Export,
    ExportSplit,
    ImageSize,
    LabelMapping,
    normalize_label,
)
from lowlevel_seg.data.annotations.paths import PathResolver, find_split, validate_all_in_splits
from lowlevel_seg.data.annotations.regions import create_boxes_only_error, validate_coordinates
from lowlevel_seg.data.annotations.text_files import Record, validate_record
from lowlevel_seg.data.io.decoding import report_decoding_errors
from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.data.io.pairing import list_image_files
from lowlevel_seg.data.samples import MISSING_MASK
from lowlevel_seg.data.sources.directory import UNSPLIT
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.file_digests import hash_bytes

_LINE_WIDTH = 10
_POINT_RADIUS = 5
#: The minimum and maximum number of points of each shape type.
_POINT_COUNTS = {
    "polygon": (3, math.inf),
    "rectangle": (2, 4),  # LabelMe writes two corners, and X-AnyLabeling four
    "oriented_rectangle": (4, 4),
    "circle": (2, 2),
    "line": (2, 2),
    "linestrip": (2, math.inf),
    "point": (1, 1),
    "points": (0, math.inf),  # prompts for a model, which have no area
    "mask": (2, 2),
}


class _Shape(Record):
    label: str = Field(min_length=1)
    points: list[tuple[float, float]]
    shape_type: str | None = None  # None in early versions, which had only polygons
    mask: str | None = None


class _Document(Record):
    shapes: list[_Shape]
    image_path: str = Field(alias="imagePath")
    width: PositiveInt | None = Field(None, alias="imageWidth")
    height: PositiveInt | None = Field(None, alias="imageHeight")


@dataclass(frozen=True)
class _ShapeAnnotation:
    """An `Annotation` whose later shapes cover the earlier ones."""

    path: Path
    shapes: list[_Shape]
    size: ImageSize | None
    ignores_exif = False

    @property
    def encoding(self) -> str:
        return "shapes" if self.shapes else "no shapes"

    def compute_digest(self) -> str:
        shapes = [(normalize_label(shape.label), shape.shape_type, shape.points, shape.mask) for shape in self.shapes]
        return hash_bytes(ascii([self.size, shapes]).encode())

    def rasterize(self, size: ImageSize, mapping: LabelMapping) -> UInt8Array:
        canvas = Image.new("L", size, mapping.get_id(BACKGROUND))
        for shape in self.shapes:
            validate_coordinates(shape.points, size, self.path)
            self._draw_shape(ImageDraw.Draw(canvas), shape, mapping.get_id(normalize_label(shape.label)))
        return np.array(canvas)

    def _draw_shape(self, draw: ImageDraw.ImageDraw, shape: _Shape, label_id: int) -> None:
        points = shape.points
        match shape.shape_type:
            case "polygon" | "oriented_rectangle" | None:
                draw.polygon(points, fill=label_id, outline=label_id)
            case "rectangle":
                draw.rectangle([*np.min(points, 0), *np.max(points, 0)], fill=label_id, outline=label_id)
            case "circle":
                draw.circle(points[0], math.dist(*points), fill=label_id, outline=label_id)
            case "point":
                draw.circle(points[0], _POINT_RADIUS, fill=label_id, outline=label_id)
            case "line" | "linestrip":
                draw.line(points, fill=label_id, width=_LINE_WIDTH)
            case "mask":
                with report_decoding_errors(f"{self.path}: the mask of a shape labeled {shape.label}"):
                    image = Image.open(io.BytesIO(base64.b64decode(shape.mask or "")), formats=["PNG"])
                    bitmap = Image.fromarray(np.asarray(image.convert("L")) > 0)
                left, top = np.min(points, 0).astype(int).tolist()
                draw.bitmap((left, top), bitmap, fill=label_id)


def is_labelme_document(document: Any) -> bool:
    """Return whether parsed JSON is meant to be LabelMe's."""
    return isinstance(document, dict) and ("shapes" in document or "imagePath" in document)


def read_labelme(root: Path, documents: Mapping[Path, Any]) -> Export:
    """Index the parsed LabelMe files in `documents`. The directory of a file gives its split."""
    splits_by_path = {path: find_split(path.parent.relative_to(root).parts) for path in documents}
    validate_all_in_splits(splits_by_path)
    resolver = PathResolver(root)
    images_by_split: dict[str, list[AnnotatedImage]] = defaultdict(list)
    shapes = []
    for path, split in splits_by_path.items():
        document = validate_record(_Document, documents[path], path)
        for index, shape in enumerate(document.shapes):
            _validate_shape(shape, f"{path}: shapes.{index}")
        shapes += document.shapes
        size = (document.width, document.height) if document.width and document.height else None
        image_path = resolver.resolve_path(path.parent, document.image_path, path)
        images_by_split[split].append(AnnotatedImage(image_path, _ShapeAnnotation(path, document.shapes, size)))
    if {shape.shape_type for shape in shapes} == {"rectangle"}:
        raise create_boxes_only_error(next(path for path in documents if documents[path]["shapes"]))

    missing_paths_by_split = _find_unannotated_images(root, images_by_split)
    splits = {}
    for split, images in images_by_split.items():
        directories = {image.path.parent for image in images}
        missing_paths = missing_paths_by_split.get(split)
        source = next(iter(directories)) if len(directories) == 1 else root
        splits[split] = ExportSplit(source, images, {MISSING_MASK: missing_paths} if missing_paths else {})
    used_labels = frozenset(normalize_label(shape.label) for shape in shapes if shape.shape_type != "points")
    return Export("LabelMe JSON", splits, dict.fromkeys([BACKGROUND, *sorted(used_labels)]), used_labels)


def _find_unannotated_images(root: Path, images_by_split: Mapping[str, list[AnnotatedImage]]) -> dict[str, list[Path]]:
    """List by split the images with no JSON file that are beside annotated images or in a split's directory."""
    annotated_paths = {image.path for images in images_by_split.values() for image in images}
    splits_by_directory: dict[Path, set[str]] = defaultdict(set)
    for split, images in images_by_split.items():
        for image in images:
            splits_by_directory[image.path.parent].add(split)
    paths_by_split: dict[str, list[Path]] = defaultdict(list)
    for path in (image.path for image in list_image_files(root) if image.path not in annotated_paths):
        if path.parent in splits_by_directory:
            for split in splits_by_directory[path.parent]:
                paths_by_split[split].append(path)
        elif (split := find_split(path.parent.relative_to(root).parts)) != UNSPLIT:
            paths_by_split[split].append(path)
    for split, paths in paths_by_split.items():
        if split not in images_by_split:
            raise InputError(
                f"The {split} split has images but no LabelMe JSON file: {format_truncated_list(paths, 3)}. "
                f"Annotate them, or move them out of {root}."
            )
    return paths_by_split


def _validate_shape(shape: _Shape, location: str) -> None:
    shape_type = shape.shape_type or "polygon"
    if shape.shape_type == "" or shape_type not in _POINT_COUNTS:
        raise InputError(
            f"{location} has the shape_type {shape.shape_type!r}, expected one of: {', '.join(_POINT_COUNTS)}. "
            "Draw it as one of those."
        )
    min_count, max_count = _POINT_COUNTS[shape_type]
    if not min_count <= len(shape.points) <= max_count:
        expected = min_count if max_count < math.inf else f"at least {min_count}"
        raise InputError(
            f"{location} is a {shape_type} with {len(shape.points)} points, expected {expected}. Draw it again."
        )
