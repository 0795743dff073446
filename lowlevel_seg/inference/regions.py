"""Splits a prediction into connected regions, and describes them as a COCO document."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lowlevel_seg.inference.polygons import RegionLimitError, trace_polygons
from lowlevel_seg.task_types.base import DEFAULT_THRESHOLD, TaskType

MAX_REGION_COUNT = 10_000  # per image and model


@dataclass(frozen=True)
class Region:
    """The 8-connected pixels of one class. Coordinates are pixel corners of the EXIF-oriented image.

    Attributes:
        class_id: The class ID of a multi-class model, or 1.
        class_name: Its name, or "foreground".
        score: The mean probability of the class over the region's pixels.
        area: The pixel count.
        box: (x, y, width, height).
        polygon: (x1, y1, x2, y2, ...), which covers exactly the region. A cut of zero width leads to each hole.
    """

    class_id: int
    class_name: str
    score: float
    area: int
    box: tuple[int, int, int, int]
    polygon: tuple[int, ...] = field(repr=False)


class ImageRegions(NamedTuple):
    """One image of a COCO document."""

    file_name: str
    width: int
    height: int
    regions: Sequence[Region]


def extract_regions(
    probabilities: NDArray[Any], task_type: TaskType, threshold: float = DEFAULT_THRESHOLD, min_area: int = 1
) -> list[Region]:
    """Find the regions of the labels that `predict` derives from `probabilities`.

    Args:
        probabilities: float32 (H, W), or (classes, H, W).
        task_type: That of the model. Its background class has no regions.
        threshold: On a binary model's probabilities. A multi-class model's labels are the argmax.
        min_area: Regions of fewer pixels are omitted.

    Returns:
        The regions, largest first.

    Raises:
        InputError: If there are more than `MAX_REGION_COUNT`, or too many holes.
    """
    labels = task_type.probabilities_to_labels(probabilities, threshold)
    return extract_label_regions(labels, probabilities, task_type, min_area)


def extract_label_regions(
    labels: NDArray[Any], probabilities: NDArray[Any], task_type: TaskType, min_area: int
) -> list[Region]:
    """Find the regions of `labels` (H, W), such as refinement's, and score them by `probabilities`."""
    regions: list[Region] = []
    for class_id, class_name in task_type.region_classes.items():
        mask = (labels == class_id).view(np.uint8)
        left, top, width, height = cv2.boundingRect(mask)
        if not width:
            continue
        window = np.s_[top : top + height, left : left + width]
        _, components, statistics, _ = cv2.connectedComponentsWithStats(mask[window], connectivity=8)
        areas = statistics[:, cv2.CC_STAT_AREA]
        is_kept = areas >= min_area
        is_kept[0] = False  # the pixels of other classes
        _validate_region_count(len(regions) + int(is_kept.sum()), min_area)
        kept_mask = is_kept[components]
        class_probabilities = task_type.get_class_probabilities(probabilities, class_id)[window]
        probability_sums = np.bincount(components[kept_mask], class_probabilities[kept_mask])
        for (x, y), vertices in trace_polygons(kept_mask.view(np.uint8)):
            component = components[y, x]
            box_left, box_top, box_width, box_height, area = statistics[component].tolist()
            score = round(float(probability_sums[component]) / area, 4)
            box = (left + box_left, top + box_top, box_width, box_height)
            polygon = tuple(np.add(vertices, (left, top)).ravel().tolist())
            regions.append(Region(class_id, class_name, score, area, box, polygon))
    return sorted(regions, key=lambda region: (-region.area, region.class_id, region.box))


def build_coco_document(images: Iterable[ImageRegions], class_names: Iterable[str]) -> dict[str, Any]:
    """Describe `images`, with or without regions, as a COCO dataset whose IDs start at 1.

    Args:
        images: Each image's file name, size and regions.
        class_names: Every `class_name` that a region may have, such as `task_type.region_classes.values()`.
    """
    encoder = CocoEncoder(class_names)
    document: dict[str, Any] = encoder.create_header() | {"images": [], "annotations": []}
    for image in images:
        image_entry, annotations = encoder.encode_image(image)
        document["images"].append(image_entry)
        document["annotations"] += annotations
    return document


class CocoEncoder:
    """Converts images and their regions to COCO entries with consecutive IDs."""

    def __init__(self, class_names: Iterable[str]) -> None:
        self._category_ids = {name: category_id for category_id, name in enumerate(class_names, 1)}
        self._image_ids: Iterator[int] = count(1)
        self._annotation_ids: Iterator[int] = count(1)

    def create_header(self) -> dict[str, Any]:
        """Return every entry of the document but `images` and `annotations`."""
        categories = [{"id": category_id, "name": name} for name, category_id in self._category_ids.items()]
        return {"info": {"description": "lowlevel_seg predict"}, "licenses": [], "categories": categories}

    def encode_image(self, image: ImageRegions) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Return the next entry of `images`, and its entries of `annotations`."""
        image_id = next(self._image_ids)
        annotations = [
            {
                "id": next(self._annotation_ids),
                "image_id": image_id,
                "category_id": self._category_ids[region.class_name],
                "score": region.score,
                "area": region.area,
                "bbox": list(region.box),
                "iscrowd": 0,
                "segmentation": [list(region.polygon)],
            }
            for region in image.regions
        ]
        return {"id": image_id, "file_name": image.file_name, "width": image.width, "height": image.height}, annotations


def _validate_region_count(region_count: int, min_area: int) -> None:
    if region_count > MAX_REGION_COUNT:
        raise RegionLimitError(
            f"The prediction has at least {region_count} regions with min_area={min_area}, expected at most "
            f"{MAX_REGION_COUNT}. Raise min_area."
        )
