"""Reads a custom dataset: `images/` and `masks/`, optionally split into `train/`, `val/` and `test/`."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from lowlevel_seg.config.schema import MaskOrientation
from lowlevel_seg.data.io.pairing import Pairing, list_image_files, pair_images_with_masks
from lowlevel_seg.data.samples import MISSING_MASK, UNPAIRED_MASKS, VALIDATION, FileSample, Sample, SampleSet
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.garbage_collection import pause_garbage_collection

#: The split name of a dataset that has no split directories.
UNSPLIT = "all"
SPLIT_DIRECTORY_NAMES = {
    "train": ("train", "training"),
    VALIDATION: ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
#: The names of the image and mask directories, in order of precedence: ours, the benchmarks' and IMDLBenCo's.
_DIRECTORY_NAMES = (
    ("images", "masks"),
    ("imgs", "gt"),
    ("images", "gt"),
    ("image", "gt"),
    ("image", "gt_object"),
    ("tp", "gt"),
)


class _SplitDirectories(NamedTuple):
    images: Path | None
    masks: Path | None
    parent: Path  # named in the error if `images` is missing


# Indexing creates no reference cycles, and repeated collections over its growing lists would double its time.
@pause_garbage_collection()
def read_dataset_directory(
    root: Path, invert_masks: bool, mask_orientation: MaskOrientation | None = None
) -> dict[str, SampleSet]:
    """List and pair the files of a dataset, without decoding them.

    Args:
        root: Contains `{images,masks}`, `SPLIT/{images,masks}` or `{images,masks}/SPLIT`, or the same with other
            names, such as `{Imgs,GT}`.
        invert_masks: Swap foreground and background.
        mask_orientation: Whether masks follow the stored or the EXIF-oriented pixels of their images.

    Returns:
        The splits that exist, keyed `train`, `validation` and `test`, or else one that is keyed `UNSPLIT`.

    Raises:
        InputError: The layout is incomplete or ambiguous, or a split has no pairs.
    """
    return {
        split: _read_split(split, directories, invert_masks, mask_orientation)
        for split, directories in _find_split_directories(root).items()
    }


def read_negatives(directory: Path, labelled_samples: Iterable[Sample]) -> SampleSet:
    """List the images in `directory` as samples with no foreground. None may be a file of `labelled_samples`."""
    images = list_image_files(directory)
    if not images:
        raise InputError(f"negatives={directory} contains no images. Check the path.")
    samples = [FileSample(image.name, f"negatives/{image.name}", image.path, None) for image in images]
    labelled_digests = set()
    for labelled_sample in labelled_samples:
        labelled_digests.add(labelled_sample.image_digest)
        labelled_digests.add(labelled_sample.mask_digest)
    labelled_paths = [sample.image_path for sample in samples if sample.image_digest in labelled_digests]
    if labelled_paths:
        raise InputError(
            f"negatives={directory} contains labelled images or masks: {format_truncated_list(labelled_paths, 3)}. "
            "Keep only images with no foreground there."
        )
    return SampleSet("negatives", samples, str(directory.absolute()))


def find_directory_names(root: Path) -> tuple[str, str] | None:
    """Return the lowercase names of the image and mask directories in `root` or its splits, or None without both."""
    parents = [root, *(_find_subdirectory(root, *names) for names in SPLIT_DIRECTORY_NAMES.values())]
    for names in _DIRECTORY_NAMES:
        if any(all(_find_subdirectory(parent, name) for name in names) for parent in parents):
            return names
    return None


def list_unpaired_files(pairing: Pairing) -> dict[str, list[Path]]:
    """Return the files of `pairing` that are in no pair, as the `excluded_files` of a sample set."""
    files_by_reason = {MISSING_MASK: pairing.unpaired_images, UNPAIRED_MASKS: pairing.unpaired_masks}
    return {reason: [file.path for file in files] for reason, files in files_by_reason.items() if files}


def describe_source(path: Path, invert_masks: bool) -> str:
    """Return the `source` of a sample set that was read from `path`."""
    return f"{path.absolute()}, masks inverted" if invert_masks else str(path.absolute())


def _find_split_directories(root: Path) -> dict[str, _SplitDirectories]:
    image_name, mask_name = find_directory_names(root) or _DIRECTORY_NAMES[0]
    image_root = _find_subdirectory(root, image_name)
    mask_root = _find_subdirectory(root, mask_name)
    splits = {}
    for split, names in SPLIT_DIRECTORY_NAMES.items():
        if split_directory := _find_subdirectory(root, *names):
            image_directory = _find_subdirectory(split_directory, image_name)
            mask_directory = _find_subdirectory(split_directory, mask_name)
            splits[split] = _SplitDirectories(image_directory, mask_directory, split_directory)
        elif image_directory := _find_subdirectory(image_root, *names):
            splits[split] = _SplitDirectories(image_directory, _find_subdirectory(mask_root, *names), root)
    if not splits:
        return {UNSPLIT: _SplitDirectories(image_root, mask_root, root)}
    image_directories = {directories.images for directories in splits.values()}
    if image_root and any(directory is None or image_root not in directory.parents for directory in image_directories):
        raise InputError(f"{root} contains both {image_root.name}/ and train/, val/ or test/. Keep one of the layouts.")
    _validate_all_images_in_splits(root, image_name, image_directories)
    return splits


def _validate_all_images_in_splits(root: Path, image_name: str, image_directories: Collection[Path | None]) -> None:
    """Reject images outside the splits, which would be omitted silently and may be the intended test set."""
    unassigned_paths = []
    if image_root := _find_subdirectory(root, image_name):
        for image in list_image_files(image_root):
            if not any(parent in image_directories for parent in image.path.parents):
                unassigned_paths.append(image.path)
    else:
        for child in root.iterdir():
            directory = _find_subdirectory(child, image_name)
            if directory and directory not in image_directories:
                unassigned_paths.append(directory)
    if unassigned_paths:
        raise InputError(
            f"These paths are in none of train/, val/ and test/: {format_truncated_list(unassigned_paths, 3)}. "
            "Move or rename them."
        )


def _find_subdirectory(parent: Path | None, *names: str) -> Path | None:
    """Return the subdirectory that has one of the lowercase `names`, in any letter case."""
    if parent is None or not parent.is_dir():
        return None
    matches = [parent / name for name in os.listdir(parent) if name.lower() in names and (parent / name).is_dir()]
    if len(matches) > 1:
        raise InputError(f"Both {matches[0]} and {matches[1]} exist, expected one {names[0]}/. Merge or rename them.")
    return matches[0] if matches else None


def _read_split(
    split: str, directories: _SplitDirectories, invert_masks: bool, mask_orientation: MaskOrientation | None
) -> SampleSet:
    image_directory, mask_directory, parent = directories
    if image_directory is None or mask_directory is None:
        missing_name = "masks" if image_directory else "images"
        raise InputError(
            f"Found no {missing_name}/ directory for {(image_directory or parent).absolute()}.\n"
            "data=folder takes data_root=DIR with DIR/images and DIR/masks, or DIR/{train,val,test}/{images,masks},\n"
            "or an export as COCO JSON, LabelMe JSON, YOLO segmentation, or VOC, CVAT or Roboflow masks.\n"
            "To run without images, use data=synthetic."
        )
    pairing = pair_images_with_masks(list_image_files(image_directory), list_image_files(mask_directory))
    if not pairing.pairs:
        raise InputError(
            f"No image in {image_directory} has a mask in {mask_directory}. "
            "Name the mask of a.jpg a.png, a_gt.png or a_mask.png."
        )
    samples = [
        FileSample(image.name, image.name, image.path, mask.path, invert_masks, mask_orientation=mask_orientation)
        for image, mask in pairing.pairs
    ]
    source = describe_source(image_directory, invert_masks)
    excluded_files = list_unpaired_files(pairing)
    return SampleSet(split, samples, source, excluded_files=excluded_files, format_name="image and mask directories")
