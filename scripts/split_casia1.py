"""Splits CASIA v1's forgeries into train/, val/ and test/, so that no source image is in two splits.

Usage: python -m scripts.split_casia1 DATA_ROOT AUTHENTIC_DIRECTORY OUTPUT_DIRECTORY
"""

import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from lowlevel_seg.data.discovery import find_catalog_splits
from lowlevel_seg.data.io.pairing import list_image_files
from lowlevel_seg.data.samples import Sample

TEST_FRACTION = 0.25
VAL_FRACTION = 0.1


def _parse_source_ids(name: str) -> list[str]:
    """Return the ids in a name such as `Sp_D_CND_A_pla0005_pla0023_0281` or `Au_pla_0005`."""
    return ["".join(match) for match in re.findall(r"_([a-z]{3})_?(\d{4})", name)]


def _assign_splits(samples: Sequence[Sample], authentic_names: Sequence[str]) -> dict[str, list[Sample]]:
    """Assign whole groups of forgeries that share sources. Those made from an authentic image go to `test`."""
    sources = DisjointSet(source for sample in samples for source in _parse_source_ids(sample.name))
    for sample in samples:
        sources.merge(*_parse_source_ids(sample.name))
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sources[_parse_source_ids(sample.name)[0]], []).append(sample)
    authentic_sources = [source for name in authentic_names for source in _parse_source_ids(name)]
    authentic_roots = {sources[source] for source in authentic_sources if source in sources}

    splits: dict[str, list[Sample]] = {"train": [], "val": [], "test": []}
    for root in sorted(authentic_roots):
        splits["test"] += groups.pop(root)
    for root in np.random.default_rng(0).permutation(sorted(groups)):
        if len(splits["test"]) < TEST_FRACTION * len(samples):
            splits["test"] += groups[root]
        elif len(splits["val"]) < VAL_FRACTION * len(samples):
            splits["val"] += groups[root]
        else:
            splits["train"] += groups[root]
    return splits


def write_splits(data_root: Path, authentic_directory: Path, output_directory: Path) -> None:
    """Copy the images to a new `output_directory`, with their masks as PNG."""
    (sample_set,) = find_catalog_splits(data_root, [], ["casia1"], require_training_data=False).test
    authentic_names = [image.name for image in list_image_files(authentic_directory)]
    output_directory.mkdir()
    for split, samples in _assign_splits(sample_set.samples, authentic_names).items():
        for subdirectory in ("images", "masks"):
            (output_directory / split / subdirectory).mkdir(parents=True)
        for sample in samples:
            shutil.copy(sample.image_path, output_directory / split / "images")
            Image.fromarray(sample.read_mask().pixels).save(
                output_directory / split / "masks" / f"{sample.image_path.stem}.png"
            )


if __name__ == "__main__":
    write_splits(*map(Path, sys.argv[1:]))
