"""`evaluate negatives=DIR`: images with no foreground are predicted once, and count toward every test set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lowlevel_seg.data.cache import CachedDataset
from lowlevel_seg.data.sources.directory import read_negatives
from lowlevel_seg.data.splits import Splits, exclude_training_samples
from lowlevel_seg.errors import InputError
from lowlevel_seg.metrics.functional.suite import MetricResults, MetricSuite
from lowlevel_seg.storage.model_file import ModelMetadata


class ScoredSet(NamedTuple):
    """A model's results on one dataset."""

    name: str
    image_names: list[str]
    results: MetricResults

    @classmethod
    def from_dataset(cls, dataset: CachedDataset, results: MetricResults) -> "ScoredSet":
        """Pair `results` with the names of `dataset` and of its images."""
        return cls(dataset.sample_set.name, [sample.name for sample in dataset.sample_set.samples], results)


def add_negative_set(splits: Splits, directory: Path, metadata: ModelMetadata, bit_depth: int | None) -> Splits:
    """Append the images in `directory` as the last test set, without the files that the model learned from."""
    negative_set = read_negatives(directory, (sample for test_set in splits.test for sample in test_set.samples))
    if any(test_set.name == negative_set.name for test_set in splits.test):
        raise InputError(f"negatives={directory} needs the name {negative_set.name}, which a test set has. Rename it.")
    negative_splits = Splits(test=[negative_set]).update_file_samples(bit_depth=bit_depth)
    negative_splits = exclude_training_samples(negative_splits, metadata.trained_on, metadata.selected_on)
    return replace(splits, test=[*splits.test, *negative_splits.test])


def merge_negative_results(metric_suite: MetricSuite, scored_sets: Sequence[ScoredSet]) -> list[ScoredSet]:
    """Remove the last of `scored_sets`, which holds the negatives, and append its images to each of the others."""
    *test_sets, negatives = scored_sets
    negative_names = [f"{negatives.name}/{image_name}" for image_name in negatives.image_names]
    return [
        ScoredSet(name, [*image_names, *negative_names], metric_suite.append_negatives(results, negatives.results))
        for name, image_names, results in test_sets
    ]
