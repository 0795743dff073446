"""Scaling of COCO indexing with the number of images, and the cost of masks in each epoch, on synthetic polygons."""

import json
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from lowlevel_seg.config.compose import compose_config
from lowlevel_seg.console import print_table
from lowlevel_seg.data.discovery import find_splits
from lowlevel_seg.data.samples import FileSample, Sample

WIDTH, HEIGHT = 640, 480
POLYGONS_PER_IMAGE = 5
POINTS_PER_POLYGON = 20
EPOCH_IMAGE_COUNT = 300
REPEATS = 3


def _write_coco(root: Path, image_count: int) -> None:
    rng = np.random.default_rng(0)
    (root / "images").mkdir(parents=True)
    Image.new("RGB", (WIDTH, HEIGHT)).save(root / "source.jpg")
    angles = np.linspace(0, 2 * np.pi, POINTS_PER_POLYGON, endpoint=False)
    directions = np.stack([np.cos(angles), np.sin(angles)], 1)
    images = []
    annotations = []
    for index in range(image_count):
        os.link(root / "source.jpg", root / f"images/{index}.jpg")
        images.append({"id": index, "file_name": f"{index}.jpg", "width": WIDTH, "height": HEIGHT})
        for center in rng.uniform(0, (WIDTH, HEIGHT), (POLYGONS_PER_IMAGE, 2)):
            points = center + directions * rng.uniform(30, 80, (POINTS_PER_POLYGON, 1))
            annotations.append(
                {"image_id": index, "category_id": 1, "segmentation": [points.round(1).ravel().tolist()]}
            )
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "crack"}]}
    (root / "instances.json").write_text(json.dumps(document))


def _measure_seconds(workload: Callable[[], object]) -> float:
    start_time = time.process_time()
    workload()
    return time.process_time() - start_time


def _read_masks(samples: list[Sample]) -> None:
    for sample in samples:
        sample.read_mask()


def run_benchmarks(directory: Path) -> None:
    """Time the indexing of 2,000 and 20,000 images, and two passes over masks beside the same masks as PNG files."""
    seconds_by_count = {}
    for image_count in (2_000, 20_000):
        root = directory / f"coco_{image_count}"
        _write_coco(root, image_count)
        config = compose_config("check", ["task=binary", f"data_root={root}", "data.test_fraction=0"])
        seconds_by_count[image_count] = min(_measure_seconds(partial(find_splits, config)) for _ in range(REPEATS))
    rows = [
        [f"{image_count:,}", f"{seconds:.2f}", f"{seconds / seconds_by_count[2_000]:.1f}x"]
        for image_count, seconds in seconds_by_count.items()
    ]
    print_table("Indexing a COCO file", ["images", "CPU seconds", "ratio"], rows)

    samples = list(find_splits(config).train[0].samples[:EPOCH_IMAGE_COUNT])
    seconds_by_pass = {f"COCO, epoch {epoch}": _measure_seconds(partial(_read_masks, samples)) for epoch in (1, 2)}
    png_samples: list[Sample] = []
    for sample in samples:
        mask_path = root / f"{sample.name}.png"
        Image.fromarray(sample.read_mask().pixels).convert("L").save(mask_path)
        png_samples.append(FileSample(sample.name, sample.scene, root / "source.jpg", mask_path))
    seconds_by_pass["PNG, every epoch"] = _measure_seconds(partial(_read_masks, png_samples))
    rows = [[label, f"{1000 * seconds / EPOCH_IMAGE_COUNT:.2f}"] for label, seconds in seconds_by_pass.items()]
    print_table(f"Reading a {WIDTH}x{HEIGHT} mask that is outside the cache", ["", "CPU ms per mask"], rows)
