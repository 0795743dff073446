"""Lists image files, and pairs images with masks by name, never by sort order."""

import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from lowlevel_seg.data.io.directories import walk_directory
from lowlevel_seg.data.io.images import SUFFIXES, UNSUPPORTED_SUFFIXES
from lowlevel_seg.errors import InputError, format_truncated_list

#: Maps a file's stem to a key on which to pair it, or to None if it has none.
FallbackKey = Callable[[str], Hashable]

_MASK_SUFFIX = re.compile(r"[_-](gt\d?|mask|gtFine_labelTrainIds)$", re.IGNORECASE)
_CITYSCAPES_IMAGE_SUFFIX = "_leftimg8bit"


class ImageFile(NamedTuple):
    """An image, mask or prediction file that a directory listing returned."""

    name: str  # the path relative to the listed directory, with forward slashes and no extension
    path: Path

    @property
    def stem(self) -> str:
        """`name` without its directories."""
        return self.name.rpartition("/")[2]

    @property
    def has_supported_suffix(self) -> bool:
        """Whether the extension is that of a format with a decoder."""
        return self.path.suffix.lower() in SUFFIXES

    @property
    def is_named_as_mask(self) -> bool:
        """Whether `name` ends in a mask suffix such as `_gt` or `_mask`."""
        return _MASK_SUFFIX.search(self.name) is not None


class Pairing(NamedTuple):
    """The (image, mask) pairs, and the files that are in none."""

    pairs: list[tuple[ImageFile, ImageFile]]
    unpaired_images: list[ImageFile]
    unpaired_masks: list[ImageFile]


def list_image_files(directory: Path, secondary_suffixes: Collection[str] = UNSUPPORTED_SUFFIXES) -> list[ImageFile]:
    """List the image files at or below `directory`, in name order.

    A file with one of `secondary_suffixes` is omitted where a supported image has its name, as with RAW and JPEG pairs.
    """
    files = list_files(directory, SUFFIXES.union(secondary_suffixes))
    secondary_ids = {id(file) for file in files if not file.has_supported_suffix}
    if not secondary_ids:
        return files
    primary_names = {file.name for file in files if id(file) not in secondary_ids}
    return [file for file in files if id(file) not in secondary_ids or file.name not in primary_names]


def list_files(directory: Path, suffixes: Collection[str]) -> list[ImageFile]:
    """List the files at or below `directory` that have one of the lowercase `suffixes`, in name order."""
    files = []
    for parent, file_names in walk_directory(directory):
        prefix = "".join(f"{component}/" for component in parent.relative_to(directory).parts)
        for file_name in file_names:
            stem, dot, suffix = file_name.rpartition(".")
            if dot + suffix.lower() in suffixes:
                files.append(ImageFile(unicodedata.normalize("NFC", prefix + stem), parent / file_name))
    return sorted(files, key=attrgetter("name"))


def strip_mask_suffix(name: str) -> str:
    """Remove `_gt` or `_mask`, and the image's extension that annotation tools keep (`a.jpg.png`)."""
    name = _MASK_SUFFIX.sub("", name)
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in SUFFIXES else name


def pair_images_with_masks(
    images: Sequence[ImageFile], masks: Sequence[ImageFile], fallbacks: Sequence[FallbackKey] = ()
) -> Pairing:
    """Pair each image with the mask that has its name, ignoring letter case and a suffix such as `_gt` or `_mask`.

    Args:
        images: The image files.
        masks: The mask files. Subdirectories must match too if both lists have any and there is no fallback.
        fallbacks: Each in turn pairs the remaining files whose key is unique among both images and masks.

    Returns:
        The pairs in order of image name, and the unpaired files.

    Raises:
        InputError: An image has several masks, or a mask has several images.
    """
    compare_directories = not fallbacks and _has_subdirectories(images) and _has_subdirectories(masks)

    def get_name_key(file: ImageFile) -> str:
        name = file.name if compare_directories else file.stem
        return name.casefold().removesuffix(_CITYSCAPES_IMAGE_SUFFIX)

    images_by_key = _index_by_key(images, get_name_key)

    def get_mask_key(mask: ImageFile) -> str:
        name_key = get_name_key(mask)
        if name_key in images_by_key:  # an image's own name may end in `_mask`
            return name_key
        return strip_mask_suffix(name_key).removesuffix(_CITYSCAPES_IMAGE_SUFFIX)

    masks_by_key = _index_by_key(masks, get_mask_key)
    pairs = []
    for key, image in images_by_key.items():
        if key not in masks_by_key:
            continue
        mask = masks_by_key[key]
        if image is None or mask is None:
            paths = [file.path for file in images if get_name_key(file) == key]
            paths += [file.path for file in masks if get_mask_key(file) == key]
            conflict = "masks for one image" if image else "images for one mask"
            raise InputError(f"Several {conflict}: {format_truncated_list(paths)}. Remove or rename all but one.")
        pairs.append((image, mask))
    for fallback in fallbacks:
        pairs += _pair_by_fallback(_build_pairing(pairs, images, masks), fallback)
    return _build_pairing(sorted(pairs, key=lambda pair: pair[0].name), images, masks)


def _has_subdirectories(files: Iterable[ImageFile]) -> bool:
    return any("/" in file.name for file in files)


def _index_by_key(
    files: Iterable[ImageFile], get_key: Callable[[ImageFile], Hashable]
) -> dict[Hashable, ImageFile | None]:
    """Map each key to its file, or to None if several files have it."""
    files_by_key: dict[Hashable, ImageFile | None] = {}
    for file in files:
        key = get_key(file)
        files_by_key[key] = None if key in files_by_key else file
    return files_by_key


def _build_pairing(
    pairs: list[tuple[ImageFile, ImageFile]], images: Sequence[ImageFile], masks: Sequence[ImageFile]
) -> Pairing:
    paired_ids = {id(file) for pair in pairs for file in pair}  # hashing paths would take longer than the pairing
    unpaired_images = [image for image in images if id(image) not in paired_ids]
    unpaired_masks = [mask for mask in masks if id(mask) not in paired_ids]
    return Pairing(pairs, unpaired_images, unpaired_masks)


def _pair_by_fallback(pairing: Pairing, get_key: FallbackKey) -> list[tuple[ImageFile, ImageFile]]:
    images_by_key = _index_by_key(pairing.unpaired_images, lambda image: get_key(image.stem))
    masks_by_key = _index_by_key(pairing.unpaired_masks, lambda mask: get_key(_MASK_SUFFIX.sub("", mask.stem)))
    pairs = []
    for key, image in images_by_key.items():
        mask = masks_by_key.get(key)
        if key is not None and image is not None and mask is not None:
            pairs.append((image, mask))
    return pairs


def get_serial_key(stem: str) -> int | None:
    """Return the serial number at the end of `stem`, or None if there is none."""
    match = re.search(r"\d+$", stem)
    return int(match[0]) if match else None


def get_sources_and_serial_key(stem: str) -> Hashable:
    """Return the two source image ids of a CASIA `stem`, sorted, and its serial number."""
    source_ids = sorted(re.findall(r"[a-z]{3}\d{4,5}", stem))
    return (*source_ids, get_serial_key(stem))
