"""Holds out validation and test samples, keeping each scene and each image's copies in one split."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from lowlevel_seg.data import content_signatures
from lowlevel_seg.data.content_signatures import Signatures
from lowlevel_seg.data.fixed_cameras import select_identifying_parts
from lowlevel_seg.data.io.images import read_image
from lowlevel_seg.data.samples import FileSample, Sample, SampleSet
from lowlevel_seg.errors import InputError
from lowlevel_seg.file_digests import hash_bytes
from lowlevel_seg.system import create_decoding_pool

#: Roboflow exports each augmented version of `NAME.jpg` as `NAME_jpg.rf.HASH.jpg`.
_ROBOFLOW_SUFFIX = re.compile(r"(_[a-z0-9]{3,4})?\.rf\.\w+$", re.IGNORECASE)


def group_scenes(datasets: Sequence[SampleSet]) -> dict[str, str]:
    """Map each scene to its group's name. Scenes that share copies form one group, with the smallest name."""
    samples = [sample for dataset in datasets for sample in dataset.samples]
    groups = DisjointSet(sample.scene for sample in samples)
    scenes_by_source: dict[str, str] = {}
    for sample in samples:
        source_name = _ROBOFLOW_SUFFIX.sub("", sample.scene)
        groups.merge(sample.scene, scenes_by_source.setdefault(source_name, sample.scene))
    for sample, duplicate in _find_duplicate_pairs([sample for sample in samples if isinstance(sample, FileSample)]):
        groups.merge(sample.scene, duplicate.scene)
    group_names: dict[str, str] = {}
    for scenes in groups.subsets():
        group_names.update(dict.fromkeys(scenes, min(scenes)))
    return group_names


def create_holdout(
    datasets: Sequence[SampleSet], group_names: Mapping[str, str], split: str, fraction: float, seed: int
) -> tuple[list[SampleSet], SampleSet]:
    """Hold out whole groups, in an order that depends only on their names, `split` and `seed`.

    Args:
        datasets: The training datasets.
        group_names: The result of `group_scenes`.
        split: The name of the held-out dataset.
        fraction: The fraction of the samples to hold out. At least one group is held out, and at least one remains.
        seed: Determines the order of the groups.

    Returns:
        The remaining datasets, and the held-out one.

    Raises:
        InputError: There are fewer than two groups.
    """
    samples = [sample for dataset in datasets for sample in dataset.samples]
    group_sizes = Counter(group_names[sample.scene] for sample in samples)
    if len(group_sizes) < 2:
        raise InputError(
            f"Cannot create the {split} split: {datasets[0].source} has too few images. Its {len(samples)} are one "
            "scene or copies of one image, expected at least 2 scenes. Add images."
        )
    target_count = max(1, round(fraction * len(samples)))
    merged_groups = {group for scene, group in group_names.items() if scene != group}

    def get_sort_key(group: str) -> tuple[int, str]:
        # Similar video frames can chain into one large group, and holding it out would leave too few training samples.
        is_oversized = group in merged_groups and group_sizes[group] > target_count
        size_penalty = group_sizes[group] if is_oversized else 0
        return size_penalty, hash_bytes(f"{seed} {split} {group}".encode(errors="replace"))

    held_out_groups: set[str] = set()
    held_out_count = 0
    for group in sorted(group_sizes, key=get_sort_key)[:-1]:
        if held_out_count < target_count:
            held_out_groups.add(group)
            held_out_count += group_sizes[group]

    def is_held_out(sample: Sample) -> bool:
        return group_names[sample.scene] in held_out_groups

    remaining_datasets = []
    for dataset in datasets:
        kept_samples = [sample for sample in dataset.samples if not is_held_out(sample)]
        if kept_samples:
            remaining_datasets.append(replace(dataset, samples=kept_samples))
    held_out_samples = sorted(filter(is_held_out, samples), key=lambda sample: sample.name)
    return remaining_datasets, SampleSet(split, held_out_samples, "held out of the training data")


def _find_duplicate_pairs(samples: Sequence[FileSample]) -> list[tuple[FileSample, FileSample]]:
    """Return pairs of copies. Masks are read only for images that resemble another one."""
    signatures = np.full((len(samples), content_signatures.SIGNATURE_LENGTH), np.nan, np.float32)
    with create_decoding_pool() as pool:
        for row, signature in zip(signatures, pool.map(_compute_image_signature, samples), strict=True):
            row[: content_signatures.IMAGE_LENGTH] = signature
        candidates = np.unique(_match_distinct_rows(signatures))
        mask_signatures = pool.map(_compute_mask_signature, [samples[index] for index in candidates])
        for index, signature in zip(candidates, mask_signatures, strict=True):
            signatures[index, content_signatures.IMAGE_LENGTH :] = signature
    pairs = candidates[_match_distinct_rows(select_identifying_parts(signatures[candidates]))]
    return [(samples[first], samples[second]) for first, second in pairs]


def _match_distinct_rows(signatures: Signatures) -> NDArray[np.intp]:
    pairs = content_signatures.find_matches(signatures, signatures)
    return pairs[pairs[:, 0] != pairs[:, 1]]


# An unreadable file gets NaN here. Caching reports it, together with all the others.
def _compute_image_signature(sample: FileSample) -> Signatures | float:
    try:
        preview = read_image(sample.image_path, sample.bit_depth, content_signatures.PREVIEW_SIZE)
    except InputError:
        return np.nan
    return content_signatures.compute_image_signature(preview)


def _compute_mask_signature(sample: FileSample) -> Signatures | float:
    try:
        return content_signatures.compute_mask_signature(sample.read_mask().pixels)
    except InputError:
        return np.nan
