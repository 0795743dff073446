"""Creates the metadata of the model file that a run writes."""

from lowlevel_seg.config.schema import TrainConfig
from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.discovery import resolve_foreground
from lowlevel_seg.data.splits import get_image_digests
from lowlevel_seg.data.training_images import record_training_images
from lowlevel_seg.storage.model_file import ModelMetadata
from lowlevel_seg.training.factory import InitialModel


def create_metadata(config: TrainConfig, data: SegmentationData, model: InitialModel) -> ModelMetadata:
    """Describe the model, and the images that it and its `init` model have learned from."""
    training_digests = get_image_digests([*data.splits.train, *data.splits.unlabelled])
    validation_digests = get_image_digests(data.splits.val)
    if model.parent_metadata:
        training_digests.update(model.parent_metadata.trained_on)
        validation_digests.update(model.parent_metadata.selected_on)
    metadata = ModelMetadata(
        blueprint=model.architecture,
        fingerprint=model.segmenter.frozen_fingerprint,
        size=config.size,
        task=config.task,
        data=resolve_foreground(config.data, data.splits),
        split_seed=config.split_seed,
        trained_on=sorted(training_digests),
        selected_on=sorted(validation_digests),
    )
    return record_training_images(metadata, data.datasets, config, model.parent_metadata)
