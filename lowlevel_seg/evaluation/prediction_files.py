"""Matches the prediction files of one or more methods with the masks that they are scored against."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from lowlevel_seg.config.schema import CatalogDataConfig, ScoreConfig
from lowlevel_seg.data.discovery import find_test_sets
from lowlevel_seg.data.io.binary_masks import Mask, read_binary_mask
from lowlevel_seg.data.io.images import UNSUPPORTED_SUFFIXES
from lowlevel_seg.data.io.pairing import ImageFile, list_image_files, pair_images_with_masks, strip_mask_suffix
from lowlevel_seg.data.io.predictions import NUMPY_SUFFIX
from lowlevel_seg.data.samples import SampleSet
from lowlevel_seg.errors import InputError, format_truncated_list

_MAX_LISTED_NAMES = 50


class ScoringSample(NamedTuple):
    """One mask, and each method's prediction file for it."""

    name: str
    read_mask: Callable[[], Mask] | None  # None for an image of `negatives`
    read_image: Callable[[], Image.Image] | None  # None for a directory of masks without images
    prediction_paths: tuple[Path, ...]


class ScoringDataset(NamedTuple):
    """The samples to score, and how they differ from the published dataset."""

    name: str
    samples: list[ScoringSample]  # those of `negatives` come last
    departures: list[str]

    @property
    def negative_count(self) -> int:
        """The number of samples from `negatives`."""
        return sum(sample.read_mask is None for sample in self.samples)


def get_method_names(prediction_directories: Sequence[Path], given_names: Sequence[str] | None = None) -> list[str]:
    """Return `given_names`, else the directory names if unique, else the paths relative to their common ancestor."""
    paths = [Path(os.path.abspath(directory)) for directory in prediction_directories]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"predictions lists {path} more than once. List each directory once.")
    names = list(given_names or (path.name for path in paths))
    if len(set(names)) == len(names):
        return names
    common_ancestor = os.path.commonpath(paths)
    return [path.relative_to(common_ancestor).as_posix() for path in paths]


def find_scoring_dataset(config: ScoreConfig) -> ScoringDataset:
    """Find the samples that have masks, followed by those of `config.negatives`."""
    dataset = _find_labelled_dataset(config)
    if not config.negatives:
        return dataset
    return dataset._replace(samples=[*dataset.samples, *_match_negatives(config.negatives, dataset.samples)])


def _find_labelled_dataset(config: ScoreConfig) -> ScoringDataset:
    """Match the files in `config.predictions` with the masks in `config.masks` or of `config.dataset`."""
    if config.masks:
        samples = _match_mask_directory(config.masks, config.invert_masks, config.predictions)
        return ScoringDataset(config.masks.resolve().name, samples, departures=[])
    data_config = CatalogDataConfig(test=[str(config.dataset)])
    splits = find_test_sets(data_config, config.task, config.root, 0, config.size)
    splits = splits.update_file_samples(bit_depth=config.bit_depth)
    test_set = splits.test[0]
    samples = _match_sample_set(test_set, config.predictions)
    departures = [str(departure) for departure in splits.list_departures()]
    return ScoringDataset(test_set.name, samples, departures)


def _match_negatives(directories: Sequence[Path], labelled_samples: Sequence[ScoringSample]) -> list[ScoringSample]:
    """Match the methods' predictions for images with no foreground by name."""
    paths_by_method = [{file.name: file.path for file in _list_prediction_files(path)} for path in directories]
    names = sorted(set().union(*paths_by_method))
    labelled_paths = {path.resolve() for sample in labelled_samples for path in sample.prediction_paths}
    for directory, paths_by_name in zip(directories, paths_by_method, strict=True):
        if not paths_by_name:
            raise InputError(f"negatives={directory} contains no predictions. Check the path.")
        if missing_names := [name for name in names if name not in paths_by_name]:
            raise InputError(
                f"negatives={directory} has no prediction for {format_truncated_list(missing_names)}. "
                "Give every method the same negatives, under the same names."
            )
        if shared_paths := [path for path in paths_by_name.values() if path.resolve() in labelled_paths]:
            raise InputError(
                f"negatives={directory} has predictions with a mask: {format_truncated_list(shared_paths, 3)}. "
                "Keep only the predictions for images with no foreground there."
            )
    return [
        ScoringSample(f"negatives/{name}", None, None, tuple(paths_by_name[name] for paths_by_name in paths_by_method))
        for name in names
    ]


def _match_mask_directory(
    mask_directory: Path, invert_masks: bool, prediction_directories: Sequence[Path]
) -> list[ScoringSample]:
    mask_files = list_image_files(mask_directory)
    if not mask_files:
        raise InputError(f"masks={mask_directory} contains no image files. Set masks to a directory of masks.")
    files_by_method = [_match_mask_files(mask_files, directory) for directory in prediction_directories]
    samples = []
    for mask_file, first_prediction_file in files_by_method[0].items():
        read_mask = partial(read_binary_mask, mask_file.path, invert_masks)
        prediction_paths = tuple(files_by_mask[mask_file].path for files_by_mask in files_by_method)
        samples.append(ScoringSample(first_prediction_file.name, read_mask, None, prediction_paths))
    return samples


def _match_mask_files(mask_files: Sequence[ImageFile], prediction_directory: Path) -> dict[ImageFile, ImageFile]:
    """Map each mask file to its prediction file."""
    mask_stems = {mask_file.stem for mask_file in mask_files}
    prediction_files = []
    for prediction_file in _list_prediction_files(prediction_directory):
        # Some methods add a mask suffix, such as `_mask`, to their predictions.
        if prediction_file.stem not in mask_stems:
            prediction_file = prediction_file._replace(name=strip_mask_suffix(prediction_file.name))
        prediction_files.append(prediction_file)
    pairing = pair_images_with_masks(prediction_files, mask_files)
    _validate_predictions_exist(prediction_directory, pairing.unpaired_masks, pairing.unpaired_images)
    return {mask_file: prediction_file for prediction_file, mask_file in pairing.pairs}


def _match_sample_set(sample_set: SampleSet, prediction_directories: Sequence[Path]) -> list[ScoringSample]:
    image_files = [ImageFile(sample.name, Path(sample_set.source, sample.name)) for sample in sample_set.samples]
    paths_by_method = [_match_image_files(image_files, directory) for directory in prediction_directories]
    samples = []
    for sample in sample_set.samples:
        prediction_paths = tuple(paths_by_name[sample.name] for paths_by_name in paths_by_method)
        samples.append(ScoringSample(sample.name, sample.read_mask, sample.read_image, prediction_paths))
    return samples


def _match_image_files(image_files: Sequence[ImageFile], prediction_directory: Path) -> dict[str, Path]:
    """Map each image's name to the path of its prediction."""
    pairing = pair_images_with_masks(image_files, _list_prediction_files(prediction_directory))
    _validate_predictions_exist(prediction_directory, pairing.unpaired_images, pairing.unpaired_masks)
    return {image_file.name: prediction_file.path for image_file, prediction_file in pairing.pairs}


def _list_prediction_files(directory: Path) -> list[ImageFile]:
    return list_image_files(directory, UNSUPPORTED_SUFFIXES | {NUMPY_SUFFIX})


def _validate_predictions_exist(
    prediction_directory: Path, unpaired_targets: Sequence[ImageFile], unpaired_predictions: Sequence[ImageFile]
) -> None:
    if not unpaired_targets:
        return
    names = format_truncated_list([target.name for target in unpaired_targets], _MAX_LISTED_NAMES)
    remedy = "Add the predictions"
    if unpaired_predictions:
        remedy = f"Name each prediction after its image ({unpaired_predictions[0].path.name} matches no mask)"
    raise InputError(
        f"{prediction_directory} has no prediction for {len(unpaired_targets)} masks: {names}.\n"
        f"{remedy}, or set masks to a directory with only the masks to score."
    )
