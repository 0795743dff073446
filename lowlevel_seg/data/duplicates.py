"""Finds near duplicates across cached splits: images that were resized, re-encoded, flipped or rotated."""

from collections.abc import Mapping, Sequence

import numpy as np

from lowlevel_seg.data.cache import CachedDataset
from lowlevel_seg.data.content_signatures import Signatures, find_matches, remove_masks
from lowlevel_seg.data.fixed_cameras import select_identifying_parts

_DEPARTURE_DESCRIPTION = "look-alikes of held-out photos"  # stored in results, so its wording is fixed
LEARNED_COPIES = "copies of images that the model learned from"  # likewise


def find_duplicate_names(queries: CachedDataset, references: CachedDataset) -> list[tuple[str, str]]:
    """Pair the name of each image in `queries` with the name of its near duplicate in `references`, if it has one."""
    query_names = _list_readable_names(queries)
    reference_names = _list_readable_names(references)
    if not (query_names and reference_names):
        return []
    first_matches: dict[int, int] = {}
    for query_index, reference_index in find_matches(remove_masks(queries.signatures), references.signatures).tolist():
        first_matches.setdefault(query_index, reference_index)
    return [(query_names[index], reference_names[first_matches[index]]) for index in sorted(first_matches)]


def _list_readable_names(dataset: CachedDataset) -> list[str]:
    samples = zip(dataset.sample_set.samples, dataset.statistics, strict=True)
    return [sample.name for sample, statistics in samples if statistics]


def remove_matching_samples(
    dataset: CachedDataset, references: Sequence[Signatures], description: str
) -> CachedDataset:
    """Return `dataset` without the samples that match `references`, recording `description` as a departure."""
    return dataset.filter_samples(_find_unmatched(dataset, references), description)


def _find_unmatched(dataset: CachedDataset, references: Sequence[Signatures]) -> list[bool]:
    is_unmatched = np.ones(len(dataset), bool)
    if references:
        is_unmatched[find_matches(dataset.signatures, np.concatenate(references))[:, 0]] = False
    return is_unmatched.tolist()


def compute_references(datasets_by_split: Mapping[str, Sequence[CachedDataset]]) -> dict[str, Signatures]:
    """Return, by split, the signatures that copies of its images match. Empty splits are omitted."""
    signatures_by_split = {}
    for split, datasets in datasets_by_split.items():
        if datasets:
            signatures_by_split[split] = np.concatenate([dataset.signatures for dataset in datasets])
    selected = select_identifying_parts(np.concatenate(list(signatures_by_split.values())))
    offsets = np.cumsum([len(signatures) for signatures in signatures_by_split.values()])
    return dict(zip(signatures_by_split, np.split(selected, offsets[:-1]), strict=True))


def remove_near_duplicates(
    datasets_by_split: Mapping[str, Sequence[CachedDataset]], filter_labelled: bool
) -> dict[str, list[CachedDataset]]:
    """Remove near duplicates of held-out images from the splits that precede them.

    If that would empty a training set, it stays whole, and its near duplicates leave the held-out splits instead.

    Args:
        datasets_by_split: The datasets of `train`, `unlabelled`, `val` and `test`.
        filter_labelled: Filter `train` and `val` as well as `unlabelled`. Otherwise they stay as published, and
            their near duplicates are removed from the extra test sets instead.

    Returns:
        The filtered datasets, with the same keys.
    """

    def filter_split(split: str, references: Sequence[Signatures]) -> list[CachedDataset]:
        return [
            remove_matching_samples(dataset, references, _DEPARTURE_DESCRIPTION) for dataset in datasets_by_split[split]
        ]

    filtered = {split: list(datasets) for split, datasets in datasets_by_split.items()}
    held_out_datasets = [*datasets_by_split["val"], *datasets_by_split["test"]]
    filtered["unlabelled"] = filter_split("unlabelled", [dataset.signatures for dataset in held_out_datasets])
    if filter_labelled:
        references_by_split = compute_references(datasets_by_split)
        test_references = [references_by_split["test"]] if "test" in references_by_split else []
        held_out_references = [references_by_split[name] for name in ("val", "test") if name in references_by_split]
        filtered["val"] = filter_split("val", test_references)
        train_flags = [(dataset, _find_unmatched(dataset, held_out_references)) for dataset in filtered["train"]]
        if all(any(is_kept) for _, is_kept in train_flags):
            filtered["train"] = [
                dataset.filter_samples(is_kept, _DEPARTURE_DESCRIPTION) for dataset, is_kept in train_flags
            ]
        else:  # A small export of consecutive video frames.
            for split in ("val", "test"):
                filtered[split] = [
                    remove_matching_samples(dataset, [references_by_split["train"]], LEARNED_COPIES)
                    for dataset in filtered[split]
                ]
    elif any(dataset.sample_set.is_extra for dataset in datasets_by_split["test"]):
        references = [values for split, values in compute_references(filtered).items() if split in ("train", "val")]
        filtered["test"] = [
            remove_matching_samples(dataset, references, LEARNED_COPIES) if dataset.sample_set.is_extra else dataset
            for dataset in filtered["test"]
        ]
    return filtered
