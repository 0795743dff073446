"""The training, validation and test splits of a run, and the removal of files that two of them share."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lowlevel_seg.data.departures import DataDeparture
from lowlevel_seg.data.samples import MISSING_MASK, FileSample, Sample, SampleSet
from lowlevel_seg.data.sources.unlabelled import UnlabelledSample
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.task_types import TaskType

#: The run hash depends on these names and their order.
SPLIT_NAMES = ("train", "unlabelled", "val", "test")


@dataclass(frozen=True)
class Splits:
    """The sample sets of each split. Iterating yields (split name, sample set) pairs."""

    train: Sequence[SampleSet] = ()
    val: Sequence[SampleSet] = ()  # at most one
    test: Sequence[SampleSet] = ()
    absent: dict[str, list[str]] = field(default_factory=dict)  # the catalog datasets that were not found, by split
    unlabelled: Sequence[SampleSet] = ()

    def __iter__(self) -> Iterator[tuple[str, SampleSet]]:
        for split in SPLIT_NAMES:
            for sample_set in getattr(self, split):
                yield split, sample_set

    def list_departures(self) -> list[DataDeparture]:
        """List each difference from the published data, so that a run cannot pass as a reproduction."""
        departures = [DataDeparture(name, split, "not found") for split, names in self.absent.items() for name in names]
        for split, sample_set in self:
            departures += [DataDeparture(sample_set.name, split, text) for text in sample_set.departures]
        return departures

    def list_file_digests(self) -> list[tuple[str, ...]]:
        """List each sample's split, name, image digest and mask digest, as the run hash includes them.

        The name of an extra test set is part of its split, since the config's hash does not cover it.
        """
        digests: list[tuple[str, ...]] = []
        for split, sample_set in self:
            key = f"{split} {sample_set.name}" if sample_set.is_extra else split
            digests += [(key, sample.name, sample.image_digest, sample.mask_digest) for sample in sample_set.samples]
        return digests

    def validate_masks_exist(self, task_type: TaskType) -> None:
        """Raise `InputError` if an image in a user's directory has no mask."""
        paths = [path for _, sample_set in self for path in sample_set.excluded_files.get(MISSING_MASK, ())]
        if paths:
            key = "unlabelled" if task_type.accepts_unlabelled else "negatives"
            raise InputError(
                f"These images have no mask: {format_truncated_list(paths, 5)}.\n"
                f"Add or rename their masks, or move the images to a separate directory and give it as {key}=DIR."
            )

    def update_file_samples(self, **changes: Any) -> "Splits":
        """Return a copy with the fields in `changes` replaced on every `FileSample`."""

        def update_sample(sample: Sample) -> Sample:
            if isinstance(sample, UnlabelledSample):
                return replace(sample, sample=update_sample(sample.sample))
            if isinstance(sample, FileSample) and any(getattr(sample, name) != changes[name] for name in changes):
                return replace(sample, **changes)
            return sample

        updated: dict[str, Any] = {split: [] for split in SPLIT_NAMES}
        for split, sample_set in self:
            updated[split].append(replace(sample_set, samples=list(map(update_sample, sample_set.samples))))
        return replace(self, **updated)


def get_image_digests(sample_sets: Sequence[SampleSet]) -> set[str]:
    """Return the digests of all image files in `sample_sets`."""
    return {sample.image_digest for sample_set in sample_sets for sample in sample_set.samples}


def remove_leaked_samples(splits: Splits) -> Splits:
    """Remove from the training and validation splits every file that a later split also holds."""
    val = _remove_by_digest(splits.val, get_image_digests(splits.test), "copies of test photos")
    held_out_digests = get_image_digests([*val, *splits.test])
    description = "copies of validation or test photos"
    train = _remove_by_digest(splits.train, held_out_digests, description)
    unlabelled = _remove_by_digest(splits.unlabelled, held_out_digests, description)
    return replace(splits, train=train, unlabelled=unlabelled, val=val)


def exclude_training_samples(splits: Splits, trained_on: Collection[str], selected_on: Collection[str]) -> Splits:
    """Remove the digests in `trained_on` from validation and test, and those in `selected_on` from test."""
    val = _remove_by_digest(splits.val, set(trained_on), "photos that the model was trained on")
    description = "photos that the model was trained or selected on"
    test = _remove_by_digest(splits.test, {*trained_on, *selected_on}, description)
    return replace(splits, val=val, test=test)


def _remove_by_digest(sample_sets: Sequence[SampleSet], digests: set[str], description: str) -> list[SampleSet]:
    return [
        sample_set.filter_samples([sample.image_digest not in digests for sample in sample_set.samples], description)
        for sample_set in sample_sets
    ]
