"""Builds the data loaders of one process: their sampler, worker count and device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Sampler

from lowlevel_seg.data.cache import CachedDataset
from lowlevel_seg.data.sampling import EpochSampler
from lowlevel_seg.data.torch_datasets import (
    DeviceDataset,
    EvaluationDataset,
    TrainDataset,
    collate_evaluation_batch,
    collate_identity,
    collate_train_batch,
)
from lowlevel_seg.data.transforms import RandomResizedCrop, Transform
from lowlevel_seg.errors import InputError
from lowlevel_seg.system import count_usable_cores

_MAX_DEFAULT_WORKERS = 8
_MAX_DEVICE_MEMORY_FRACTION = 0.1  # of the free memory, for a training set
_MIN_IMAGES_FOR_WORKERS = 200  # Fewer masks take less time to decode than workers take to start.
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class LoaderOptions:
    """How samples are cached, ordered and batched. The fields are the config keys of the same names."""

    batch_size: int = 4
    workers: int | None = None  # None: one per core, up to 8
    cache_gb: float = 4
    seed: int = 0
    flip: bool = True
    crop: float = 1
    jitter: float = 0
    use_unlabelled: bool = False
    data_on_device: bool | None = False  # None: on CUDA, if it fits


@dataclass(frozen=True)
class LoaderFactory:
    """Builds the loaders of the process `rank`, which trains on `device`."""

    options: LoaderOptions
    device: torch.device = _CPU
    rank: int = 0
    world_size: int = 1

    def build_train_loader(
        self, labelled: Sequence[CachedDataset], unlabelled: Sequence[CachedDataset], transform: Transform, epoch: int
    ) -> DataLoader[Any]:
        """Build the training loader, with its sampler set to `epoch`."""
        dataset = TrainDataset(labelled, transform, unlabelled, self.options.use_unlabelled)
        sampler = EpochSampler(len(dataset), self.options.seed, self.options.flip, self.rank, self.world_size)
        sampler.set_epoch(epoch)
        if isinstance(transform, RandomResizedCrop) and self._should_cache_on_device(labelled):
            if not _is_cached(labelled):
                raise InputError(
                    f"The training set does not fit in cache_gb={self.options.cache_gb:g}. "
                    "Raise that, or set data_on_device=false."
                )
            return self._build_loader(DeviceDataset(labelled, transform, self.device), sampler, collate_identity)
        is_cuda = self.device.type == "cuda"
        is_cached = _is_cached([*labelled, *unlabelled] if self.options.use_unlabelled else labelled)
        # Sending a cached batch between processes takes several times as long as collating it.
        use_workers = not is_cached or (transform.is_cpu_intensive and is_cuda)
        return self._build_loader(dataset, sampler, collate_train_batch, use_workers, pin_memory=is_cuda)

    def build_evaluation_loader(self, cached_dataset: CachedDataset) -> DataLoader[Any]:
        """Build the loader of this process's shard of a validation or test set."""
        dataset = EvaluationDataset(cached_dataset)
        sampler: Sampler[int] = DistributedSampler(dataset, self.world_size, self.rank, shuffle=False)
        # Masks are decoded again at their own resolution, for which a GPU should not wait.
        is_large_on_gpu = self.device.type == "cuda" and len(dataset) >= _MIN_IMAGES_FOR_WORKERS
        use_workers = is_large_on_gpu or not _is_cached([cached_dataset])
        return self._build_loader(dataset, sampler, collate_evaluation_batch, use_workers)

    def _should_cache_on_device(self, datasets: Sequence[CachedDataset]) -> bool:
        if self.options.data_on_device is not None:
            return self.options.data_on_device
        if self.device.type != "cuda" or not _is_cached(datasets):
            return False
        samples = [sample for dataset in datasets for sample in dataset.cached if sample]
        byte_count = sum(sample.image.nbytes + sample.mask.nbytes for sample in samples)
        free_bytes, _ = torch.cuda.mem_get_info(self.device)
        return byte_count < _MAX_DEVICE_MEMORY_FRACTION * free_bytes

    def _build_loader(
        self,
        dataset: Dataset[Any],
        sampler: Sampler[Any],
        collate: Callable[[Any], Any],
        use_workers: bool = False,
        pin_memory: bool = False,
    ) -> DataLoader[Any]:
        worker_count = self.options.workers
        if worker_count is None:
            worker_count = min(count_usable_cores(), _MAX_DEFAULT_WORKERS)
        return DataLoader(
            dataset,
            batch_size=self.options.batch_size,
            sampler=sampler,
            num_workers=worker_count if use_workers else 0,
            persistent_workers=use_workers and worker_count > 0,
            pin_memory=pin_memory,
            collate_fn=collate,
            generator=torch.Generator(),  # keeps DataLoader from advancing the global RNG, which dropout uses
        )


def _is_cached(datasets: Sequence[CachedDataset]) -> bool:
    return all(all(dataset.cached) for dataset in datasets)
