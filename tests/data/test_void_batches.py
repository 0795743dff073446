"""The void label in training batches."""

from pathlib import Path

import pytest
import torch

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.loaders import LoaderOptions
from lowlevel_seg.data.sources.directory import read_dataset_directory
from lowlevel_seg.data.splits import Splits
from lowlevel_seg.task_types import BinaryTaskType
from tests.support.images import generate_void_indices, write_dataset_directory, write_voc_mask

SIZE = 64


@pytest.mark.parametrize("jitter", [0, 0.1])
@pytest.mark.parametrize("cache_gb", [0, 1])
@pytest.mark.parametrize("has_void", [False, True])
def test_batch_mask_dtype_depends_only_on_dataset(has_void, cache_gb, jitter):
    write_dataset_directory("data", 3)
    expected_void_fraction = 0
    if has_void:
        indices = generate_void_indices()
        write_voc_mask("data/masks/0.png", indices)
        expected_void_fraction = (indices == IGNORE_INDEX).mean()
    splits = Splits(train=list(read_dataset_directory(Path("data"), False).values()))
    datamodule = SegmentationData(splits, BinaryTaskType(), SIZE, LoaderOptions(1, 0, cache_gb, jitter=jitter))
    mask_batches = [batch.masks for batch in datamodule.train_dataloader()]

    assert {masks.dtype for masks in mask_batches} == {torch.uint8 if has_void else torch.bool}
    all_masks = torch.cat(mask_batches).long()
    assert all_masks.unique().tolist() == ([0, 1, IGNORE_INDEX] if has_void else [0, 1])
    assert (all_masks == IGNORE_INDEX).sum() / SIZE**2 == pytest.approx(expected_void_fraction, abs=0.02)
