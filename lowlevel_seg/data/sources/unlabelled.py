"""Collects the unlabelled images of a multi-class task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from lowlevel_seg.data.io.binary_masks import Mask
from lowlevel_seg.data.io.pairing import list_image_files
from lowlevel_seg.data.samples import EXCLUDED_IMAGES, MISSING_MASK, UNPAIRED_MASKS, FileSample, Sample, SampleSet
from lowlevel_seg.errors import InputError
from lowlevel_seg.file_digests import hash_bytes

#: The `Mask.encoding` of an unlabelled sample.
UNREAD_ENCODING = "absent or unused"


@dataclass(frozen=True)
class UnlabelledSample:
    """Wraps a `Sample` so that its mask, if it has one, is never read."""

    sample: Sample
    mask_digest: str = ""

    @property
    def name(self) -> str:
        """The wrapped sample's name."""
        return self.sample.name

    @property
    def scene(self) -> str:
        """The wrapped sample's scene."""
        return self.sample.scene

    @property
    def image_digest(self) -> str:
        """The wrapped sample's image digest."""
        return self.sample.image_digest

    def read_image(self) -> Image.Image:
        """Read the wrapped sample's image."""
        return self.sample.read_image()

    def read_mask(self) -> Mask:
        """Return a placeholder mask of one pixel."""
        return Mask(np.zeros((1, 1), np.uint8), UNREAD_ENCODING)


def create_unlabelled_set(name: str, samples: Sequence[Sample], source: str) -> SampleSet:
    """Create a set in which each of `samples` is an `UnlabelledSample`."""
    return SampleSet(name, [UnlabelledSample(sample) for sample in samples], source)


def read_unlabelled(directory: Path) -> SampleSet:
    """List the images in `directory` as an unlabelled set."""
    images = list_image_files(directory)
    if not images:
        raise InputError(f"unlabelled={directory} contains no images. Check the path.")
    samples = [FileSample(image.name, image.name, image.path, None) for image in images]
    return create_unlabelled_set("extra", samples, str(directory.absolute()))


def split_by_labelled_fraction(sample_set: SampleSet, fraction: float, seed: int) -> tuple[SampleSet, list[SampleSet]]:
    """Keep the labels of a `fraction` of a training set, and of at least one sample.

    Returns:
        The labelled set, and a list of at most one unlabelled set: the remaining samples and the images with no mask.
    """
    sample_set, samples_without_mask = _extract_images_without_mask(sample_set)

    def hash_name(name: str) -> str:
        return hash_bytes(f"{seed} {name}".encode(errors="replace"))

    shuffled_names = sorted((sample.name for sample in sample_set.samples), key=hash_name)
    labelled_count = max(1, round(fraction * len(shuffled_names)))
    labelled_names = set(shuffled_names[:labelled_count])
    is_labelled = [sample.name in labelled_names for sample in sample_set.samples]
    labelled_set = sample_set.filter_samples(is_labelled, "labels, for labelled_fraction")

    unlabelled_samples = [sample for sample in sample_set.samples if sample.name not in labelled_names]
    unlabelled_samples += samples_without_mask
    if not unlabelled_samples:
        return labelled_set, []
    return labelled_set, [create_unlabelled_set(sample_set.name, unlabelled_samples, sample_set.source)]


def _extract_images_without_mask(sample_set: SampleSet) -> tuple[SampleSet, list[Sample]]:
    """Remove the images with no mask from `excluded_files`, and return them as samples."""
    if UNPAIRED_MASKS in sample_set.excluded_files:
        # Unpaired files of both kinds suggest mismatched names, so the images must still be reported.
        return sample_set, []
    samples: list[Sample] = []
    excluded_files = {}
    for reason, paths in sample_set.excluded_files.items():
        if reason in (MISSING_MASK, EXCLUDED_IMAGES):
            samples += [FileSample(path.stem, path.stem, path, None) for path in paths]
        else:
            excluded_files[reason] = paths
    return replace(sample_set, excluded_files=excluded_files), samples
