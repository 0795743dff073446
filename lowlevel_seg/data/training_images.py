"""Records a model's training images in its metadata, and excludes their copies from later scores."""

import base64
from dataclasses import replace

import numpy as np

from lowlevel_seg.config.schema import CatalogDataConfig, DataConfig, TrainConfig
from lowlevel_seg.data.cache import DatasetsBySplit
from lowlevel_seg.data.content_signatures import SIGNATURE_LENGTH, Signatures
from lowlevel_seg.data.duplicates import LEARNED_COPIES, compute_references, remove_matching_samples
from lowlevel_seg.data.samples import VALIDATION, SampleSet
from lowlevel_seg.data.sources.catalog import get_catalog_entry
from lowlevel_seg.data.splits import Splits
from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.model_file import ModelMetadata, SignatureGroup

_STORED_DTYPE = "<f2"
_UNKNOWN_IMAGES_DEPARTURE = "may include training images, since the model does not record all of them by content"


def record_training_images(
    metadata: ModelMetadata, datasets: DatasetsBySplit, config: TrainConfig, parent: ModelMetadata | None
) -> ModelMetadata:
    """Return `metadata` with the signatures of the training and validation images, and those of the `init` model."""
    groups = list(parent.signatures) if parent else []
    is_published = _uses_published_splits(config)
    for split, signatures in compute_references(datasets).items():
        if split != "test":
            values = base64.b64encode(signatures.astype(_STORED_DTYPE).tobytes()).decode()
            groups.append(SignatureGroup(split=split, is_published=is_published, values=values))
    has_all_signatures = parent.has_all_signatures if parent else True
    return metadata.model_copy(update={"signatures": groups, "has_all_signatures": has_all_signatures})


def add_unknown_images_departure(splits: Splits, metadata: ModelMetadata) -> Splits:
    """Add a departure to the scored sets if they could hold training images that the model would not recognize."""
    digests = {sample.image_digest for _, sample_set in splits for sample in sample_set.samples}
    matches_all_digests = bool(metadata.trained_on) and digests.issuperset(metadata.trained_on)
    if metadata.has_all_signatures or (matches_all_digests and not metadata.signatures):
        return splits

    def add_departure(sample_set: SampleSet) -> SampleSet:
        return replace(sample_set, departures=(*sample_set.departures, _UNKNOWN_IMAGES_DEPARTURE))

    return replace(splits, val=list(map(add_departure, splits.val)), test=list(map(add_departure, splits.test)))


def exclude_training_images(datasets: DatasetsBySplit, metadata: ModelMetadata, data: DataConfig) -> DatasetsBySplit:
    """Remove copies of training images from validation and test, and copies of validation images from test.

    A published test set stays whole against published training sets, as in the literature.
    """
    remaining = {split: list(datasets[split]) for split in datasets}
    for split in ("val", "test"):
        for index, dataset in enumerate(datasets[split]):
            groups = metadata.signatures
            if dataset.sample_set.name == VALIDATION:
                groups = [group for group in groups if group.split != "val"]
            elif isinstance(data, CatalogDataConfig) and not dataset.sample_set.is_extra:
                groups = [group for group in groups if not group.is_published]
            references = [_decode_signatures(group) for group in groups]
            remaining[split][index] = remove_matching_samples(dataset, references, LEARNED_COPIES)
    return remaining


def _uses_published_splits(config: TrainConfig) -> bool:
    if not isinstance(config.data, CatalogDataConfig):
        return False
    names = config.task.train_sets if config.data.train is None else config.data.train
    return all(get_catalog_entry(name).train for name in names)


def _decode_signatures(group: SignatureGroup) -> Signatures:
    try:
        values = np.frombuffer(base64.b64decode(group.values), _STORED_DTYPE)
        return values.reshape(-1, SIGNATURE_LENGTH).astype(np.float32)
    except ValueError as error:
        raise InputError("The model file's image signatures are damaged. Copy it again from its run.") from error
