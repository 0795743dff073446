"""The LightningDataModule: it finds, decodes, validates and filters its own data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from lowlevel_seg.config.schema import DataConfig, DirectoryDataConfig, EvaluateConfig, TrainConfig
from lowlevel_seg.data.cache import CachedDataset, DatasetsBySplit, cache_datasets, validate_datasets
from lowlevel_seg.data.discovery import find_catalog_splits, find_splits, find_test_sets, resolve_evaluation_data
from lowlevel_seg.data.duplicates import remove_near_duplicates
from lowlevel_seg.data.loaders import LoaderFactory, LoaderOptions
from lowlevel_seg.data.samples import VALIDATION
from lowlevel_seg.data.sources.catalog import DataRoot
from lowlevel_seg.data.splits import Splits, exclude_training_samples, remove_leaked_samples
from lowlevel_seg.data.training_images import add_unknown_images_departure, exclude_training_images
from lowlevel_seg.data.transforms import TransformOptions
from lowlevel_seg.errors import InputError
from lowlevel_seg.selection import select_evenly_spaced
from lowlevel_seg.storage.model_file import ModelMetadata
from lowlevel_seg.task_types import BinaryTaskType, TaskType, create_task_type


class SegmentationData(LightningDataModule):
    """Serves training batches that unpack as (images, masks), and one loader per validation or test set.

    The class methods only list files, which is enough for the run hash. `setup` decodes them.

    Args:
        splits: The samples of each split.
        task_type: Selects the transform, and whether images are resized.
        size: The network's input size in pixels.
        options: Caching, augmentation and batching.
    """

    def __init__(self, splits: Splits, task_type: TaskType, size: int, options: LoaderOptions) -> None:
        super().__init__()
        self.splits = splits
        self.task_type = task_type
        self.input_size = size
        self.options = options
        self._filters: list[Callable[[DatasetsBySplit], DatasetsBySplit]] = []  # applied in order after decoding
        self._datasets: DatasetsBySplit = {}

    @classmethod
    def published(
        cls, root: str | Path, train: list[str], test: list[str], size: int, batch_size: int = 4, cache_gb: float = 4
    ) -> Self:
        """Create a data module that is already set up, from published binary datasets.

        Args:
            root: A directory that holds all the datasets, at any depth.
            train: The catalog names of the training sets.
            test: The catalog names of the test sets.
            size: Images are resized to `size` x `size` pixels.
            batch_size: Training batches are uint8 (B, 3, size, size) and bool (B, 1, size, size).
            cache_gb: The memory limit for decoded samples.

        Raises:
            InputError: A dataset is missing, or a file is unreadable.
        """
        splits = find_catalog_splits(Path(root), train, test)
        for split in ("train", "test"):
            if split in splits.absent:
                raise InputError(DataRoot(Path(root)).format_not_found_error(splits.absent[split], split))
        data = cls(remove_leaked_samples(splits), BinaryTaskType(), size, LoaderOptions(batch_size, cache_gb=cache_gb))
        data.setup()
        return data

    @classmethod
    def from_train_config(cls, config: TrainConfig) -> Self:
        """Create the data module of a training run."""
        task_type = create_task_type(config.task.classes)
        splits = find_splits(config)
        splits.validate_masks_exist(task_type)
        if config.semi and not splits.unlabelled:
            raise InputError(
                "semi=u2pl found no unlabelled images. Give unlabelled=DIR or labelled_fraction=0.2, or semi=none."
            )
        options = LoaderOptions(
            batch_size=config.batch_size,
            workers=config.workers,
            cache_gb=config.cache_gb,
            seed=config.seed,
            flip=config.flip,
            crop=config.crop,
            jitter=config.jitter,
            use_unlabelled=bool(config.semi),
            data_on_device=config.data_on_device,
        )
        data = cls(remove_leaked_samples(splits), task_type, config.size, options)
        # A published split stays as published; `check` lists its near duplicates.
        filters_labelled = isinstance(config.data, DirectoryDataConfig)
        data._filters.append(lambda datasets: remove_near_duplicates(datasets, filters_labelled))
        return data

    @classmethod
    def from_evaluate_config(cls, config: EvaluateConfig, metadata: ModelMetadata) -> Self:
        """Create a data module with the test sets of `config`, without the images that the model learned from."""
        task_type = create_task_type(metadata.task.classes)
        data_config = resolve_evaluation_data(config, metadata.data)
        splits = find_test_sets(data_config, metadata.task, config.root, metadata.split_seed, metadata.size)
        splits = splits.update_file_samples(bit_depth=config.bit_depth)
        splits.validate_masks_exist(task_type)
        if splits.test[0].name == VALIDATION:
            departures = ("validation photos, as there is no test/", *splits.test[0].departures)
            splits = replace(splits, test=[replace(splits.test[0], departures=departures), *splits.test[1:]])
            metadata = metadata.model_copy(update={"selected_on": []})
        options = LoaderOptions(config.batch_size, config.workers, cache_gb=0 if config.refine else config.cache_gb)
        data = cls(splits, task_type, metadata.size, options)
        data.exclude_training_images(metadata, data_config)
        if config.limit:
            data.limit_scored_images(config.limit)
        return data

    def exclude_training_images(self, metadata: ModelMetadata, data_config: DataConfig) -> None:
        """Keep the images that a stored model learned from out of the scores: by digest now, by content in `setup`."""
        splits = add_unknown_images_departure(self.splits, metadata)
        self.splits = exclude_training_samples(splits, metadata.trained_on, metadata.selected_on)
        self._filters.append(partial(exclude_training_images, metadata=metadata, data=data_config))

    def limit_scored_images(self, limit: int) -> None:
        """Serve at most `limit` evenly spaced images of each validation and test set."""
        self._filters.append(partial(_limit_scored_sets, limit=limit))

    def disable_test_split(self) -> None:
        """Serve no test set. Copies of its images are still removed from the other splits."""
        self._filters.append(lambda datasets: {**datasets, "test": []})

    def setup(self, stage: str | None = None) -> None:
        """Decode, validate and filter all splits, once for all stages."""
        if self._datasets:
            return
        size = self.input_size if self.task_type.resizes_images else None
        datasets: DatasetsBySplit = cache_datasets(self.splits, size, self.options.cache_gb)
        validate_datasets(datasets)
        for apply_filter in self._filters:
            datasets = apply_filter(datasets)
        self._datasets = datasets

    @property
    def datasets(self) -> DatasetsBySplit:
        """The decoded and filtered datasets of each split."""
        self.setup()
        return self._datasets

    def train_dataloader(self) -> DataLoader[Any]:
        options = TransformOptions(self.input_size, self.options.seed, self.options.crop, self.options.jitter)
        transform = self.task_type.create_transform(options)
        # After a resume, workers start loading before Lightning sets the sampler's epoch.
        epoch = self.trainer.fit_loop.epoch_progress.current.processed if self.trainer else 0  # type: ignore[attr-defined]
        factory = self._create_loader_factory()
        return factory.build_train_loader(self.datasets["train"], self.datasets["unlabelled"], transform, epoch)

    def val_dataloader(self) -> list[DataLoader[Any]]:
        return list(map(self._create_loader_factory().build_evaluation_loader, self.datasets["val"]))

    def test_dataloader(self) -> list[DataLoader[Any]]:
        return list(map(self._create_loader_factory().build_evaluation_loader, self.datasets["test"]))

    def predict_dataloader(self) -> list[DataLoader[Any]]:
        return self.test_dataloader()

    def _create_loader_factory(self) -> LoaderFactory:
        trainer = self.trainer
        if trainer is None:
            return LoaderFactory(self.options)
        return LoaderFactory(self.options, trainer.strategy.root_device, trainer.global_rank, trainer.world_size)


def _limit_scored_sets(datasets: DatasetsBySplit, limit: int) -> DatasetsBySplit:
    def limit_dataset(dataset: CachedDataset) -> CachedDataset:
        indices = range(len(dataset))
        kept_indices = set(select_evenly_spaced(indices, limit))
        return dataset.filter_samples([index in kept_indices for index in indices], "photos, for limit")

    return {**datasets, **{split: list(map(limit_dataset, datasets[split])) for split in ("val", "test")}}
