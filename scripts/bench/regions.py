"""Region extraction, against a pycocotools loop that encodes each connected component."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from lowlevel_seg.inference.regions import extract_regions
from lowlevel_seg.task_types import BinaryTaskType
from scripts.bench.harness import run_benchmark

_BLOB_SIZE = 40
_THRESHOLD = 0.7


def _generate_probabilities(size: int) -> NDArray[np.float32]:
    """Generate a smooth (size, size) map whose region count is proportional to its area."""
    noise = np.random.default_rng(0).random((size // _BLOB_SIZE, size // _BLOB_SIZE), np.float32)
    return cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC).clip(0, 1)


def _encode_components(probabilities: NDArray[np.float32]) -> list[tuple[object, ...]]:
    component_count, components = cv2.connectedComponents((probabilities > _THRESHOLD).view(np.uint8))
    regions = []
    for component in range(1, component_count):
        mask = components == component
        rle = coco_mask.encode(np.asfortranarray(mask))
        regions.append((probabilities[mask].mean(), coco_mask.area(rle), coco_mask.toBbox(rle), rle))
    return regions


def _set_up_baseline(size: int) -> Callable[[], object]:
    return partial(_encode_components, _generate_probabilities(size))


def _set_up_extraction(size: int) -> Callable[[], object]:
    return partial(extract_regions, _generate_probabilities(size), BinaryTaskType(), _THRESHOLD)


def run_benchmarks(directory: Path) -> None:
    """Time the regions of a synthetic probability map, and of maps with 4 and 16 times its pixels and regions."""
    candidates = {
        "pycocotools per component, 1 megapixel": partial(_set_up_baseline, 1000),
        "extract_regions, 1 megapixel": partial(_set_up_extraction, 1000),
        "extract_regions, 4 megapixels": partial(_set_up_extraction, 2000),
        "extract_regions, 16 megapixels": partial(_set_up_extraction, 4000),
    }
    run_benchmark("Regions of a synthetic probability map", candidates, rounds=1)
