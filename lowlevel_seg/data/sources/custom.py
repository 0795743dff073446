"""Reads a user's dataset in any supported format, as the sample sets of a task."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lowlevel_seg.config.schema import DataConfig, DirectoryDataConfig, MaskOrientation, TaskConfig
from lowlevel_seg.data.annotations.base import AnnotatedImage, Export, ExportSplit, LabelMapping
from lowlevel_seg.data.annotations.detection import read_export
from lowlevel_seg.data.annotations.label_selection import map_classes, map_foreground
from lowlevel_seg.data.annotations.sample import AnnotatedSample
from lowlevel_seg.data.samples import FileSample, SampleSet
from lowlevel_seg.data.sources.directory import describe_source, read_dataset_directory
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.garbage_collection import pause_garbage_collection


@dataclass(frozen=True)
class _SampleOptions:
    invert: bool
    mask_orientation: MaskOrientation | None
    mapping: LabelMapping | None = None


@pause_garbage_collection()
def read_custom_dataset(root: Path, data: DataConfig, task: TaskConfig, is_training: bool) -> dict[str, SampleSet]:
    """Index a dataset without decoding it.

    Args:
        root: A directory of images and masks, or an export's directory or file.
        data: Gives `foreground`, and with data=folder `invert_masks` and `mask_orientation`.
        task: Gives the class names.
        is_training: Require that the dataset has every label that the config names. A test set may lack some.

    Returns:
        The splits that exist, keyed `train`, `validation` and `test`, or else one that is keyed `UNSPLIT`.

    Raises:
        InputError: The dataset is invalid, or its labels do not match the config.
    """
    invert = isinstance(data, DirectoryDataConfig) and bool(data.invert_masks)
    mask_orientation = data.mask_orientation if isinstance(data, DirectoryDataConfig) else None
    export = read_export(root)
    if export is None:
        sample_sets = read_dataset_directory(root, invert, mask_orientation)
    else:
        options = _SampleOptions(invert, mask_orientation, _select_labels(export, root, data, task, is_training))
        is_binary = not task.is_multiclass
        sample_sets = {
            name: _create_sample_set(name, split, export.format_name, options, is_binary)
            for name, split in export.splits.items()
        }
    if is_training and data.foreground and not data.extra_tests and not (export and export.labels):
        raise InputError(f"data.foreground selects labels by name, but the masks in {root} have no names. Remove it.")
    return sample_sets


def _select_labels(
    export: Export, root: Path, data: DataConfig, task: TaskConfig, is_training: bool
) -> LabelMapping | None:
    if not export.labels:
        return None
    if task.is_multiclass:
        return map_classes(export, task.class_names, root, is_training)
    return map_foreground(export, data.foreground, root, is_training)


def _create_sample_set(
    name: str, split: ExportSplit, format_name: str, options: _SampleOptions, is_binary: bool
) -> SampleSet:
    image_names = _name_images(split.images, split.source)
    samples = [_create_sample(name, image, options) for name, image in zip(image_names, split.images, strict=True)]
    samples.sort(key=lambda sample: sample.name)
    source = describe_source(split.source, options.invert)
    labels = tuple(options.mapping.ids) if is_binary and options.mapping else ()
    if labels:
        source += f", foreground {format_truncated_list(labels, 5, ' + ')}"
    return SampleSet(
        name, samples, source, excluded_files=split.excluded_files, format_name=format_name, foreground_labels=labels
    )


def _create_sample(name: str, image: AnnotatedImage, options: _SampleOptions) -> FileSample:
    arguments: dict[str, Any] = {"invert": options.invert, "mask_orientation": options.mask_orientation}
    annotation = image.annotation
    if annotation is None or isinstance(annotation, Path):
        return FileSample(name, name, image.path, annotation, **arguments)
    assert options.mapping is not None
    return AnnotatedSample(
        name, name, image.path, annotation.path, annotation=annotation, mapping=options.mapping, **arguments
    )


def _name_images(images: Sequence[AnnotatedImage], source: Path) -> list[str]:
    """Name each image by its path below the common directory, with its extension only where names would collide."""
    paths = [os.path.abspath(image.path) for image in images]
    for path, count in Counter(paths).items():
        if count > 1:
            duplicates = [image.annotation for image in images if os.path.abspath(image.path) == path]
            files = dict.fromkeys(getattr(annotation, "path", source) for annotation in duplicates)
            raise InputError(
                f"{path} is annotated {count} times, in {format_truncated_list(list(files), 3)}. Keep one annotation."
            )
    prefix = os.path.join(os.path.commonpath(list({os.path.dirname(path) for path in paths})), "")
    file_names = [unicodedata.normalize("NFC", path.removeprefix(prefix).replace(os.sep, "/")) for path in paths]
    stems = [os.path.splitext(file_name)[0] for file_name in file_names]
    stem_counts = Counter(stems)
    return [stem if stem_counts[stem] == 1 else file_name for stem, file_name in zip(stems, file_names, strict=True)]
