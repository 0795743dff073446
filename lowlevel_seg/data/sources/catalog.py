"""Finds the published datasets of `datasets.yaml` anywhere below a root directory."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import yaml

from lowlevel_seg.config.schema import BaseConfig
from lowlevel_seg.data.io.directories import walk_directory
from lowlevel_seg.data.io.pairing import (
    FallbackKey,
    ImageFile,
    get_serial_key,
    get_sources_and_serial_key,
    list_image_files,
    pair_images_with_masks,
)
from lowlevel_seg.data.samples import EXCLUDED_IMAGES, UNPAIRED_MASKS, FileSample, SampleSet
from lowlevel_seg.errors import InputError

CatalogSplitName = Literal["train", "test"]

_CATALOG_DIRECTORY = Path(__file__).parents[1]
_MAX_SEARCH_DEPTH = 7
_UNUSED_COPIES = "other copies, not used"  # a key of `excluded_files`, stored in results
_FALLBACK_KEYS: dict[str, FallbackKey] = {
    "serial": get_serial_key,
    "sources_and_serial": get_sources_and_serial_key,
}


class Layout(BaseConfig):
    """One directory structure in which a split is distributed.

    Patterns ignore letter case, and may contain `*` and one `{a,b}`.

    Attributes:
        photos: Pattern for the end of the image directory's path.
        masks: Pattern for the end of the mask directory's path. It starts in the same directory as the image pattern.
        apart: The masks are a separate download, so their pattern may start in any directory.
        shared_masks: The mask directory contains the other split's masks too.
        invert: The masks are black on the foreground.
        scene_marker: If set, ignore both directory patterns, and read each directory that contains a mask and a file
            whose stem matches this pattern.
        only: Pattern for the stems to include.
        listed_in: A file beside `datasets.yaml` that lists the stems to include.
        not_listed_in: A file beside `datasets.yaml` that lists the stems to exclude.
    """

    images: str
    masks: str
    separate_masks: bool = False
    shared_masks: bool = False
    invert: bool = False
    scene_marker: str | None = None
    only: str = "*"
    listed_in: str | None = None
    not_listed_in: str | None = None


class CatalogSplit(BaseConfig):
    """A published split.

    Attributes:
        published: The sample count of each published edition.
        layouts: The directory structures to search for, in order.
    """

    published: list[int]
    layouts: list[Layout]


class CatalogEntry(BaseConfig):
    """A dataset in `datasets.yaml`.

    Attributes:
        download: Where to obtain it.
        only: Pattern for the stems to include.
        skip: Pattern for the stems to exclude.
        scene: Regular expression for the part of a sample name that identifies its scene.
        fallbacks: Names of the keys that pair files whose names differ: `serial` or `sources_and_serial`.
        classes: The class count, `several` if it is unknown, or 0 for binary masks.
        train: The training split, if one was published.
        test: The test split, if one was published.
    """

    download: str
    only: str = "*"
    skip: str = ""
    scene: str = ".*"
    fallbacks: tuple[str, ...] = ()
    classes: int | Literal["several"] = 0
    train: CatalogSplit | None = None
    test: CatalogSplit | None = None

    def get_split(self, split_name: CatalogSplitName) -> CatalogSplit:
        """Return the named split. A dataset that has only one returns it for either name."""
        split = (self.train or self.test) if split_name == "train" else (self.test or self.train)
        assert split is not None
        return split


@cache
def load_catalog() -> dict[str, CatalogEntry]:
    """Load `datasets.yaml`, keyed by lowercase dataset name."""
    entries = yaml.safe_load((_CATALOG_DIRECTORY / "datasets.yaml").read_text("utf-8"))
    return {name: CatalogEntry.model_validate(entry) for name, entry in entries.items()}


def get_catalog_entry(name: str) -> CatalogEntry:
    """Return the dataset called `name`, in any letter case, or raise `InputError`."""
    catalog = load_catalog()
    if name.lower() not in catalog:
        raise InputError(f"There is no dataset called {name}, expected one of: {', '.join(catalog)}.")
    return catalog[name.lower()]


class _LayoutMatch(NamedTuple):
    """The files of one copy of a split on disk."""

    image_directory: Path
    images: list[ImageFile]
    masks: list[ImageFile]


class DataRoot:
    """A directory to search for catalog datasets. Its tree is listed once, on first use."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()

    @cached_property
    def _file_names_by_directory(self) -> dict[Path, list[str]]:
        return dict(walk_directory(self.root, _MAX_SEARCH_DEPTH)) if self.root.is_dir() else {}

    @cached_property
    def _directories_by_depth(self) -> list[Path]:
        return sorted(self._file_names_by_directory, key=lambda directory: len(directory.parts))

    def find_dataset(self, name: str, split_name: CatalogSplitName) -> SampleSet | None:
        """Return the most complete copy of a dataset's split in its first layout that exists, or None."""
        entry = get_catalog_entry(name)
        split = entry.get_split(split_name)
        for layout in split.layouts:
            candidates = []
            for match in self._match_layout(layout):
                sample_set = _build_sample_set(name.lower(), entry, split, layout, match)
                if sample_set is not None:
                    candidates.append(sample_set)
            if candidates:
                return _select_most_complete(candidates)
        return None

    def format_not_found_error(self, names: list[str], split_name: CatalogSplitName) -> str:
        """Format an error message with each dataset's download location and expected layouts."""
        if self.root.is_file():
            return f"data_root={self.root} is a file, expected a directory of datasets. To read it, add data=folder."
        existence_clause = "" if self.root.is_dir() else ", which does not exist"
        lines = [f"Found no {split_name} set in {self.root}{existence_clause}."]
        for name in names:
            entry = get_catalog_entry(name)
            layouts = entry.get_split(split_name).layouts
            patterns = " or ".join(f"{layout.images} + {layout.masks}" for layout in layouts)
            lines.append(f"  {name}: download it from {entry.download}")
            lines.append(f"    layouts: {patterns}")
            for layout in layouts:
                image_match = next(self._find_directories(layout.images), None) if layout.separate_masks else None
                if image_match:
                    lines.append(f"    {image_match[0]} exists, but its masks do not: they are a separate download")
        lines.append("Extract it there, or set data_root=DIR. For a custom dataset, use data=folder.")
        lines.append("To run without a download, use data=synthetic.")
        return "\n".join(lines)

    def _match_layout(self, layout: Layout) -> Iterator[_LayoutMatch]:
        if layout.scene_marker:
            for directory, files in self._list_scene_files(layout.scene_marker).items():
                yield _separate_images_and_masks(directory, files)
            return
        for image_directory, mask_directory in self._find_directory_pairs(layout):
            files = list_image_files(image_directory)
            if image_directory == mask_directory:
                yield _separate_images_and_masks(image_directory, files)
            else:
                yield _LayoutMatch(image_directory, files, list_image_files(mask_directory))

    def _list_scene_files(self, marker: str) -> dict[Path, list[ImageFile]]:
        """Map each parent of scene directories to their files. It may have any name, and contain other datasets too."""
        files_by_parent: dict[Path, list[ImageFile]] = {}
        for directory in self._directories_by_depth[1:]:
            stems = (name.rpartition(".")[0] for name in self._file_names_by_directory[directory])
            if not any(_matches_pattern(stem, marker) for stem in stems):
                continue
            files = [file._replace(name=f"{directory.name}/{file.name}") for file in list_image_files(directory)]
            if any(file.is_named_as_mask and file.path.parent == directory for file in files):
                files_by_parent.setdefault(directory.parent, []).extend(files)
        return files_by_parent

    def _find_directory_pairs(self, layout: Layout) -> Iterator[tuple[Path, Path]]:
        """Yield each image directory of `layout` with the mask directory that has the longest common path with it."""
        for image_directory, image_base in self._find_directories(layout.images):
            mask_directories = [
                directory
                for directory, mask_base in self._find_directories(layout.masks)
                if layout.separate_masks or mask_base == image_base
            ]
            if mask_directories:
                nearest = max(mask_directories, key=lambda path: len(os.path.commonpath([path, image_directory])))
                yield image_directory, nearest

    def _find_directories(self, pattern: str) -> Iterator[tuple[Path, Path]]:
        """Yield each directory whose path ends in `pattern`, with the base directory in which the pattern starts."""
        for alternative in _expand_braces(pattern):
            for directory in self._directories_by_depth:
                if PurePosixPath(directory.as_posix().lower()).match(alternative):
                    yield directory, directory.parents[alternative.count("/")]


@cache
def _expand_braces(pattern: str) -> list[str]:
    """Expand `x{a,b}` to `xa` and `xb`, in lowercase."""
    prefix, alternatives, suffix = re.split(r"[{}]", pattern) if "{" in pattern else ("", pattern, "")
    return [f"{prefix}{alternative}{suffix}".lower() for alternative in alternatives.split(",")]


def _matches_pattern(stem: str, pattern: str) -> bool:
    return any(fnmatchcase(stem.lower(), alternative) for alternative in _expand_braces(pattern))


@cache
def _read_stem_list(file_name: str) -> frozenset[str]:
    return frozenset((_CATALOG_DIRECTORY / file_name).read_text("utf-8").split())


def _is_included(file: ImageFile, entry: CatalogEntry, layout: Layout) -> bool:
    stem = file.stem
    return (
        _matches_pattern(stem, entry.only)
        and _matches_pattern(stem, layout.only)
        and not _matches_pattern(stem, entry.skip)
        and (layout.listed_in is None or stem in _read_stem_list(layout.listed_in))
        and (layout.not_listed_in is None or stem not in _read_stem_list(layout.not_listed_in))
    )


def _separate_images_and_masks(directory: Path, files: list[ImageFile]) -> _LayoutMatch:
    images = [file for file in files if not file.is_named_as_mask]
    masks = [file for file in files if file.is_named_as_mask]
    return _LayoutMatch(directory, images, masks)


def _build_sample_set(
    name: str, entry: CatalogEntry, split: CatalogSplit, layout: Layout, match: _LayoutMatch
) -> SampleSet | None:
    """Pair the files of `match` that belong to the dataset. Return None if there are no pairs."""
    images = [file for file in match.images if _is_included(file, entry, layout)]
    masks = [file for file in match.masks if _is_included(file, entry, layout)]
    pairing = pair_images_with_masks(images, masks, [_FALLBACK_KEYS[fallback] for fallback in entry.fallbacks])
    if not pairing.pairs:
        return None

    samples = []
    for image, mask in pairing.pairs:
        scene_match = re.search(entry.scene, image.name)
        scene = scene_match[0] if scene_match else image.name
        samples.append(FileSample(image.name, f"{name}/{scene}", image.path, mask.path, layout.invert, tolerant=True))

    excluded_files = {}
    if pairing.unpaired_images:
        excluded_files[EXCLUDED_IMAGES] = [image.path for image in pairing.unpaired_images]
    if pairing.unpaired_masks and not layout.shared_masks:
        excluded_files[UNPAIRED_MASKS] = [mask.path for mask in pairing.unpaired_masks]

    departures: tuple[str, ...] = ()
    if len(samples) not in split.published:
        departures = (f"{len(samples)} pairs where {split.published[0]} were published",)
    return SampleSet(name, samples, str(match.image_directory), departures, excluded_files)


def _select_most_complete(candidates: list[SampleSet]) -> SampleSet:
    """Prefer a copy with the published sample count, then the largest. Record the others as excluded."""
    selected = max(candidates, key=lambda candidate: (not candidate.departures, len(candidate.samples)))
    unused_directories = [Path(candidate.source) for candidate in candidates if candidate is not selected]
    if not unused_directories:
        return selected
    return replace(selected, excluded_files={**selected.excluded_files, _UNUSED_COPIES: unused_directories})
