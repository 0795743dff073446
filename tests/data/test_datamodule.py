"""Training batches from the DataModule and its cache."""

from pathlib import Path

import pytest
import torch

from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.loaders import LoaderOptions
from lowlevel_seg.data.sources.directory import read_dataset_directory
from lowlevel_seg.data.splits import Splits
from lowlevel_seg.task_types import BinaryTaskType
from tests.support.images import generate_mask, write_dataset_directory

SAMPLE_COUNT = 9
BYTES_PER_SAMPLE = 64 * 64 * 4


@pytest.fixture(autouse=True)
def _write_dataset():
    write_dataset_directory("dataset", SAMPLE_COUNT)


def build_datamodule(batch_size=4, worker_count=0, cache_gb=1):
    """Return a DataModule that has cached `dataset/` as its training set."""
    splits = Splits(train=list(read_dataset_directory(Path("dataset"), False).values()))
    datamodule = SegmentationData(splits, BinaryTaskType(), 64, LoaderOptions(batch_size, worker_count, cache_gb))
    datamodule.setup()
    return datamodule


def count_cached_bytes(datamodule):
    (dataset,) = datamodule.datasets["train"]
    return sum(sample.image.nbytes + sample.mask.nbytes for sample in dataset.cached if sample)


@pytest.mark.parametrize(("cached_count", "worker_count"), [(0, 0), (4, 2), (0, 2)])
def test_batches_are_independent_of_cache_size_and_workers(cached_count, worker_count):
    datamodule = build_datamodule(worker_count=worker_count, cache_gb=(cached_count + 0.5) * BYTES_PER_SAMPLE / 1e9)
    assert count_cached_bytes(datamodule) == cached_count * BYTES_PER_SAMPLE
    expected = list(build_datamodule().train_dataloader())
    torch.testing.assert_close(list(datamodule.train_dataloader()), expected, atol=0, rtol=0)


def test_cached_epoch_reads_no_file():
    datamodule = build_datamodule()
    Path("dataset").rename("moved")
    assert sum(len(images) for images, _ in datamodule.train_dataloader()) == SAMPLE_COUNT


def test_flip_applies_to_image_and_mask_together():
    for index in range(SAMPLE_COUNT):
        generate_mask(shift=index).save(f"dataset/images/{index}.jpg", "PNG")
    ((images, masks),) = build_datamodule(batch_size=SAMPLE_COUNT).train_dataloader()
    assert ((images[:, :1] > 127) != masks).float().mean() < 0.01
    # Every source mask lies mostly in the left half.
    is_flipped = masks[..., 32:].sum((1, 2, 3)) > masks[..., :32].sum((1, 2, 3))
    assert set(is_flipped.tolist()) == {False, True}
