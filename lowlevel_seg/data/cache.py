"""Decodes every sample once, before any work depends on it, and caches as many as fit in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.content_signatures import (
    MASK_LENGTH,
    Signatures,
    compute_image_signature,
    compute_mask_signature,
)
from lowlevel_seg.data.io.binary_masks import Mask
from lowlevel_seg.data.io.images import UInt8Array, resize_to_square
from lowlevel_seg.data.samples import Sample, SampleSet
from lowlevel_seg.data.sources.unlabelled import UNREAD_ENCODING
from lowlevel_seg.data.splits import SPLIT_NAMES, Splits
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.resize import resize_mask
from lowlevel_seg.system import create_decoding_pool

_BYTES_PER_PIXEL = 4  # three for the image, one for the mask


class DecodedSample(NamedTuple):
    """An image and its mask at one resolution."""

    image: UInt8Array  # (H, W, 3)
    mask: NDArray[Any]  # (H, W)


class SampleStatistics(NamedTuple):
    """What decoding a sample reveals about it."""

    encoding: str
    defects: tuple[str, ...]
    label_fractions: dict[int, float]  # for each label in the mask; a binary mask's foreground is 1
    signature: Signatures  # (SIGNATURE_LENGTH,)


@dataclass(frozen=True)
class CachedDataset:
    """A sample set with its statistics. Indexing decodes the samples that are not cached."""

    sample_set: SampleSet
    size: int | None  # None: images keep their resolution
    cached: Sequence[DecodedSample | None]
    statistics: Sequence[SampleStatistics | None]  # None for an unreadable sample
    errors: Sequence[str]
    has_uint8_masks: bool = False  # so that batches with and without void pixels have one dtype

    def __len__(self) -> int:
        return len(self.cached)

    def __getitem__(self, index: int) -> DecodedSample:
        decoded = self.cached[index] or decode_sample(self.sample_set.samples[index], self.size)[0]
        return decoded._replace(mask=decoded.mask.view(np.uint8)) if self.has_uint8_masks else decoded

    def __getstate__(self) -> dict[str, object]:
        # Forked workers share the cache. Spawned ones (macOS, Windows) would each copy it, exceeding `cache_gb`.
        return vars(self) | {"cached": [None] * len(self)}

    @property
    def signatures(self) -> Signatures:
        """The signatures (N, SIGNATURE_LENGTH) of the readable samples."""
        return np.stack([statistics.signature for statistics in self.statistics if statistics])

    @property
    def labels(self) -> set[int]:
        """The labels that occur in any mask, `IGNORE_INDEX` included."""
        return {label for statistics in self.statistics if statistics for label in statistics.label_fractions}

    def filter_samples(self, is_kept: Sequence[bool], description: str) -> "CachedDataset":
        """Return the samples flagged in `is_kept`, recording `description` of the others as a departure."""
        return replace(
            self,
            sample_set=self.sample_set.filter_samples(is_kept, description),
            cached=list(compress(self.cached, is_kept)),
            statistics=list(compress(self.statistics, is_kept)),
        )

    def list_defects(self) -> dict[str, list[str]]:
        """Map each kind of defect to the files or samples that have it."""
        names = {defect: list(map(str, paths)) for defect, paths in self.sample_set.excluded_files.items()}
        for sample, statistics in zip(self.sample_set.samples, self.statistics, strict=True):
            for defect in statistics.defects if statistics else ():
                names.setdefault(defect, []).append(sample.name)
        return names


DatasetsBySplit = Mapping[str, Sequence[CachedDataset]]


class _DecodingResult(NamedTuple):
    sample: DecodedSample | None = None
    statistics: SampleStatistics | None = None
    error: str | None = None


def decode_sample(sample: Sample, size: int | None) -> tuple[DecodedSample, Mask]:
    """Return `sample` resized to `size` unless that is None, and its mask at the file's resolution."""
    image = resize_to_square(sample.read_image(), size) if size else np.array(sample.read_image())
    mask = sample.read_mask()
    return DecodedSample(image, resize_mask(mask.training_target, image.shape[:2])), mask


def cache_datasets(splits: Splits, size: int | None, cache_gb: float) -> dict[str, list[CachedDataset]]:
    """Decode all splits in threads, caching the first `cache_gb` of samples, training samples first."""
    remaining_bytes = cache_gb * 1e9
    datasets: dict[str, list[CachedDataset]] = {split: [] for split in SPLIT_NAMES}
    with create_decoding_pool() as pool:
        for split, sample_set in splits:
            cached = []
            statistics = []
            errors = []
            for result in pool.map(partial(_try_decode_sample, size=size), sample_set.samples):
                if result.sample:
                    remaining_bytes -= _BYTES_PER_PIXEL * result.sample.mask.size
                cached.append(result.sample if remaining_bytes >= 0 else None)
                statistics.append(result.statistics)
                if result.error:
                    errors.append(result.error)
            datasets[split].append(CachedDataset(sample_set, size, cached, statistics, errors))
    if any(IGNORE_INDEX in dataset.labels for dataset in datasets["train"]):
        datasets["train"] = [replace(dataset, has_uint8_masks=True) for dataset in datasets["train"]]
    return datasets


def validate_datasets(datasets: DatasetsBySplit) -> None:
    """Raise `InputError` for unreadable samples, or for a training or validation split with a single label."""
    errors = [error for split in datasets for dataset in datasets[split] for error in dataset.errors]
    if errors:
        raise InputError(format_truncated_list(errors, separator="\n"))
    for split in ("train", "val"):
        labels = {label for dataset in datasets[split] for label in dataset.labels} - {IGNORE_INDEX}
        if datasets[split] and len(labels) < 2:
            raise InputError(
                f"Every {split} mask ({datasets[split][0].sample_set.source}) is all "
                f"{'white' if 1 in labels else 'black'} or of one class, expected at least 2 labels in the split. "
                "Check how the masks were saved, or add images."
            )


def _try_decode_sample(sample: Sample, size: int | None) -> _DecodingResult:
    try:
        decoded, mask = decode_sample(sample, size)
    except InputError as error:
        return _DecodingResult(error=str(error))
    return _DecodingResult(decoded, _compute_statistics(decoded.image, mask))


def _compute_statistics(image: UInt8Array, mask: Mask) -> SampleStatistics:
    pixel_counts = Image.fromarray(mask.training_target.view(np.uint8)).histogram()
    label_fractions = {label: count / mask.pixels.size for label, count in enumerate(pixel_counts) if count}
    if mask.encoding == UNREAD_ENCODING:
        mask_signature = np.full(MASK_LENGTH, np.nan)
    else:
        mask_signature = compute_mask_signature(mask.pixels)
    signature = np.concatenate([compute_image_signature(Image.fromarray(image)), mask_signature], dtype=np.float32)
    return SampleStatistics(mask.encoding, mask.defects, label_fractions, signature)
