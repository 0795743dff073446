"""An epoch from the cached loader against a plain Pillow dataset, and the scaling of directory indexing."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.loaders import LoaderOptions
from lowlevel_seg.data.sources.directory import read_dataset_directory
from lowlevel_seg.data.splits import Splits
from lowlevel_seg.task_types import BinaryTaskType
from scripts.bench.harness import run_benchmark
from scripts.bench.models import generate_samples

IMAGE_COUNT = 600
IMAGE_SIZE = (640, 480)
INPUT_SIZE = 352
BATCH_SIZE = 4


class PillowDataset(Dataset):
    """The baseline, which decodes and resizes each sample in every epoch."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.names = sorted(path.stem for path in (root / "images").iterdir())

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        name = self.names[index]
        size = (INPUT_SIZE, INPUT_SIZE)
        image = Image.open(self.root / f"images/{name}.jpg").resize(size, Image.Resampling.BILINEAR)
        mask = Image.open(self.root / f"masks/{name}.png").resize(size, Image.Resampling.NEAREST)
        if torch.rand(()) < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            mask = mask.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.array(image), np.array(mask) > 127


def _iterate_epoch(loader: DataLoader) -> int:
    return sum(len(images) for images, _ in loader)


def set_up_baseline_epoch(root: Path, worker_count: int) -> Callable[[], object]:
    """Return a function that iterates over `PillowDataset` once."""
    return partial(_iterate_epoch, DataLoader(PillowDataset(root), BATCH_SIZE, shuffle=True, num_workers=worker_count))


def set_up_cached_epoch(root: Path, worker_count: int) -> Callable[[], object]:
    """Return a function that iterates over the DataModule's training loader once."""
    splits = Splits(train=list(read_dataset_directory(root, False).values()))
    datamodule = SegmentationData(splits, BinaryTaskType(), INPUT_SIZE, LoaderOptions(BATCH_SIZE, worker_count))
    return partial(_iterate_epoch, datamodule.train_dataloader())


def set_up_indexing(root: Path) -> Callable[[], object]:
    """Return a function that pairs the images and masks in `root`."""
    return partial(read_dataset_directory, root, False)


def _create_dataset_directories(root: Path) -> None:
    for subdirectory in ("images", "masks"):
        (root / subdirectory).mkdir(parents=True)


def benchmark_epoch(root: Path) -> None:
    """Time an epoch with and without worker processes."""
    _create_dataset_directories(root)
    for sample in generate_samples("defocus", IMAGE_COUNT, 320):
        sample.read_image().resize(IMAGE_SIZE).save(root / f"images/{sample.name}.jpg", quality=90)
        mask = Image.fromarray(sample.read_mask().pixels).resize(IMAGE_SIZE).convert("L")
        mask.save(root / f"masks/{sample.name}.png")
    for worker_count in (0, 2):
        candidates = {
            "plain Pillow": partial(set_up_baseline_epoch, root, worker_count),
            "cached": partial(set_up_cached_epoch, root, worker_count),
        }
        title = f"An epoch of {IMAGE_COUNT} images at {INPUT_SIZE} px, workers={worker_count}"
        run_benchmark(title, candidates, rounds=2)


def benchmark_indexing(directory: Path) -> None:
    """Time the pairing of 50,000 and 5,000 empty files."""
    candidates = {}
    for pair_count in (50_000, 5_000):
        root = directory / str(pair_count)
        _create_dataset_directories(root)
        for index in range(pair_count):
            (root / f"images/{index}.jpg").touch()
            (root / f"masks/{index}_gt.png").touch()
        candidates[f"{pair_count:,} pairs"] = partial(set_up_indexing, root)
    run_benchmark("Indexing", candidates, rounds=2)


def run_benchmarks(directory: Path) -> None:
    """Run the epoch and indexing benchmarks."""
    benchmark_epoch(directory / "dataset")
    benchmark_indexing(directory)
