"""PyTorch datasets over cached datasets, and the collation of their batches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from lowlevel_seg.data.cache import CachedDataset
from lowlevel_seg.data.sampling import SampleRequest
from lowlevel_seg.data.transforms import ImageAndMask, RandomResizedCrop, Transform


class TrainBatch(NamedTuple):
    """Labelled training samples."""

    images: Tensor  # (B, 3, size, size) uint8
    masks: Tensor  # (B, 1, size, size): bool; uint8 for class IDs, or 0, 1 and IGNORE_INDEX if the dataset has void


class SemiSupervisedBatch(NamedTuple):
    """A `TrainBatch`, and as many unlabelled images."""

    images: Tensor
    masks: Tensor
    unlabelled: Tensor
    padding: Tensor  # IGNORE_INDEX where an unlabelled crop lies outside its image


class EvaluationBatch(NamedTuple):
    """Decoded images (H, W, 3), and their masks at the files' own resolution."""

    images: tuple[NDArray[Any], ...]
    masks: tuple[NDArray[Any], ...]


class TrainDataset(Dataset[list[ImageAndMask]]):
    """Yields a transformed labelled sample and, with `use_unlabelled`, an unlabelled one.

    Its length is the larger of the two counts even without `use_unlabelled`, so that a supervised baseline takes the
    same steps on the same labelled crops.
    """

    def __init__(
        self,
        labelled: Sequence[CachedDataset],
        transform: Transform,
        unlabelled: Sequence[CachedDataset] = (),
        use_unlabelled: bool = False,
    ) -> None:
        labelled_entries = _list_entries(labelled)
        unlabelled_entries = _list_entries(unlabelled)
        self.transform = transform
        self._length = max(len(labelled_entries), len(unlabelled_entries))
        self._entry_lists = [labelled_entries, unlabelled_entries] if use_unlabelled else [labelled_entries]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, request: SampleRequest) -> list[ImageAndMask]:
        global_index = request.epoch * self._length + request.sample_index  # repeats the shorter list evenly
        samples = []
        for entries in self._entry_lists:
            dataset, index = entries[global_index % len(entries)]
            samples.append(dataset[index])
        return self.transform(samples, request)


class DeviceDataset(Dataset[Any]):
    """Holds a whole training set as two tensors on the device, and builds batches there."""

    def __init__(self, datasets: Sequence[CachedDataset], transform: RandomResizedCrop, device: torch.device) -> None:
        samples = [dataset[index] for dataset, index in _list_entries(datasets)]
        self.images = torch.from_numpy(np.stack([sample.image for sample in samples])).to(device)
        self.masks = torch.from_numpy(np.stack([sample.mask for sample in samples])).to(device)
        self.transform = transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitems__(self, requests: Sequence[SampleRequest]) -> TrainBatch:
        images = []
        masks = []
        for request in requests:
            index = request.sample_index
            image, mask = self.transform.transform_tensors(self.images[index], self.masks[index], request)
            images.append(image)
            masks.append(mask)
        return TrainBatch(torch.stack(images).permute(0, 3, 1, 2), torch.stack(masks)[:, None])


class EvaluationDataset(Dataset[ImageAndMask]):
    """Yields each decoded image with its mask at the file's own resolution."""

    def __init__(self, dataset: CachedDataset) -> None:
        self.dataset = dataset
        self.name = dataset.sample_set.name

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> ImageAndMask:
        return self.dataset[index].image, self.dataset.sample_set.samples[index].read_mask().scoring_target


def collate_train_batch(items: Sequence[Sequence[ImageAndMask]]) -> TrainBatch | SemiSupervisedBatch:
    """Stack `TrainDataset` items into channels-first tensors."""
    tensors = []
    for samples in zip(*items, strict=True):
        images, masks = zip(*samples, strict=True)
        tensors.append(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2))
        tensors.append(torch.from_numpy(np.stack(masks))[:, None])
    return TrainBatch(*tensors) if len(tensors) == 2 else SemiSupervisedBatch(*tensors)


def collate_evaluation_batch(items: Sequence[ImageAndMask]) -> EvaluationBatch:
    """Group `EvaluationDataset` items without stacking them, since their sizes may differ."""
    images, masks = zip(*items, strict=True)
    return EvaluationBatch(images, masks)


def collate_identity(batch: Any) -> Any:
    """Return a batch that `DeviceDataset` has already collated."""
    return batch


def _list_entries(datasets: Sequence[CachedDataset]) -> list[tuple[CachedDataset, int]]:
    return [(dataset, index) for dataset in datasets for index in range(len(dataset))]
