"""Scaling of duplicate detection with the number of images, a tenth of which are flipped duplicates."""

import time
from pathlib import Path

import numpy as np
from PIL import Image

from lowlevel_seg.console import print_table
from lowlevel_seg.data.holdout import group_scenes
from lowlevel_seg.data.sources.directory import read_dataset_directory

IMAGE_SIZE = (320, 240)


def _write_images(root: Path, image_count: int, is_fixed_camera: bool) -> None:
    rng = np.random.default_rng(0)
    for subdirectory in ("images", "masks"):
        (root / subdirectory).mkdir(parents=True)
    pixels = rng.integers(256, size=(12, 16, 3), dtype=np.uint8)
    for index in range(image_count):
        if index % 10 == 9:
            image = Image.open(root / f"images/{index - 1}.jpg").transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            mask = Image.open(root / f"masks/{index - 1}.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        else:
            if not is_fixed_camera:
                pixels = rng.integers(256, size=pixels.shape, dtype=np.uint8)
            image = Image.fromarray(pixels).resize(IMAGE_SIZE, Image.Resampling.BICUBIC)
            mask = Image.fromarray(rng.random((6, 8)) < 0.3).resize(IMAGE_SIZE)
        image.save(root / f"images/{index}.jpg")
        mask.save(root / f"masks/{index}.png")


def run_benchmarks(directory: Path) -> None:
    """Time the grouping of 2,000 and 20,000 images."""
    rows = []
    for label, is_fixed_camera in (("distinct images", False), ("a fixed camera", True)):
        for image_count in (2_000, 20_000):
            root = directory / f"{label} {image_count}"
            _write_images(root, image_count, is_fixed_camera)
            datasets = list(read_dataset_directory(root, False).values())
            start_time = time.perf_counter()
            group_count = len(set(group_scenes(datasets).values()))
            rows.append([label, f"{image_count:,}", f"{group_count:,}", f"{time.perf_counter() - start_time:.1f}"])
    print_table("Grouping duplicates, decoding included", ["", "images", "groups", "seconds"], rows)
