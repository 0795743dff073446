"""The COCO file of `predict regions=`."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from lowlevel_seg.inference.regions import ImageRegions, build_coco_document, extract_regions
from lowlevel_seg.inference.regions_file import create_file_names, open_regions_file
from lowlevel_seg.task_types import BinaryTaskType
from tests.support.commands import read_json

REGIONS = extract_regions(np.random.default_rng(0).random((40, 50), np.float32), BinaryTaskType(), 0.7)


@pytest.mark.parametrize("region_counts", [[], [0], [0, 3, 0, 2]])
def test_regions_file_equals_coco_document(region_counts):
    images = [ImageRegions(f'é "{index}".png', 50, 40, REGIONS[:count]) for index, count in enumerate(region_counts)]
    with open_regions_file(Path("regions.json"), ["foreground"]) as regions_file:
        for image in images:
            regions_file.add_image(image)
    assert read_json("regions.json") == build_coco_document(images, ["foreground"])


def test_regions_file_is_not_held_in_memory():
    tracemalloc.start()
    with open_regions_file(Path("regions.json"), ["foreground"]) as regions_file:
        for index in range(80):
            regions_file.add_image(ImageRegions(f"{index}.png", 50, 40, REGIONS))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < Path("regions.json").stat().st_size / 4


def test_regions_file_is_not_written_after_an_interruption():
    with pytest.raises(KeyboardInterrupt), open_regions_file(Path("regions.json"), ["foreground"]):
        raise KeyboardInterrupt
    assert not Path("regions.json").exists()


@pytest.mark.parametrize(
    ("source", "regions_path", "expected"),
    [
        ("data/images", "data/regions.json", ["images/a.jpg", "images/sub/a.jpg"]),
        ("data/images", "data/images/regions.json", ["a.jpg", "sub/a.jpg"]),
        ("data/images", "output/regions.json", ["a.jpg", "sub/a.jpg"]),
        ("data/images", "data/images/sub/regions.json", ["a.jpg", "sub/a.jpg"]),
        ("data/images", "link/regions.json", ["images/a.jpg", "images/sub/a.jpg"]),
        ("link/images", "regions.json", ["link/images/a.jpg", "link/images/sub/a.jpg"]),
    ],
)
def test_create_file_names_prefers_directory_of_json(source, regions_path, expected):
    Path("data/images/sub").mkdir(parents=True)
    Path("link").symlink_to("data")
    paths = [Path(source, "a.jpg"), Path(source, "sub/a.jpg")]
    assert list(create_file_names(paths, Path(source), Path(regions_path)).values()) == expected


def test_create_file_names_uses_name_of_single_input():
    path = Path("images/a.jpg")
    assert create_file_names([path], path, Path("output/regions.json")) == {path: "a.jpg"}
