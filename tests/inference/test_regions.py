"""Regions against pycocotools' rasterization and SciPy's connected components."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO
from scipy import ndimage

from lowlevel_seg import InputError
from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.inference.regions import ImageRegions, Region, build_coco_document, extract_regions
from lowlevel_seg.task_types import BinaryTaskType, MulticlassTaskType

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

BINARY = BinaryTaskType()
EIGHT_NEIGHBORS = np.ones((3, 3))
SHAPES = st.tuples(st.integers(1, 24), st.integers(1, 24))
SEEDS = st.integers(0, 2**32 - 1)


def create_coco(regions, task_type, shape):
    image = ImageRegions("image.png", shape[1], shape[0], regions)
    coco = COCO()
    coco.dataset = json.loads(json.dumps(build_coco_document([image], task_type.region_classes.values())))
    coco.createIndex()
    return coco


@settings(max_examples=300)
@given(SHAPES, SEEDS, st.integers(0, 254), st.integers(0, 6))
def test_extract_regions_reads_back_as_the_components_of_the_mask(shape, seed, level, min_area):
    values = np.random.default_rng(seed).integers(0, 256, shape)
    probabilities = (values / 255).astype(np.float32)
    components, _ = ndimage.label(values > level, EIGHT_NEIGHBORS)
    expected_ids = {index for index, area in enumerate(np.bincount(components.ravel())) if index and area >= min_area}

    coco = create_coco(extract_regions(probabilities, BINARY, level / 255, min_area), BINARY, shape)

    actual_ids = []
    for annotation in coco.anns.values():
        mask = coco.annToMask(annotation).astype(bool)
        rows, columns = np.nonzero(mask)
        actual_ids.append(components[rows[0], columns[0]])
        assert np.array_equal(mask, components == actual_ids[-1])
        assert annotation["area"] == mask.sum()
        assert annotation["bbox"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
        assert annotation["score"] == pytest.approx(probabilities[mask].mean(), abs=1e-4)
        x, y = np.reshape(annotation["segmentation"], (-1, 2)).T
        assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) == 2 * mask.sum()  # the shoelace formula
    assert sorted(actual_ids) == sorted(expected_ids)


@settings(max_examples=40)
@given(SHAPES, SEEDS, st.permutations(["_background_", "road", "car"]) | st.just(["sky", "road", "car"]))
def test_extract_regions_reads_back_as_the_argmax_without_the_background(shape, seed, names):
    task_type = MulticlassTaskType(ClassConfig(names=names, colours=None, ignore=255))
    probabilities = np.random.default_rng(seed).dirichlet([1, 3, 1], shape).astype(np.float32).transpose(2, 0, 1)

    coco = create_coco(extract_regions(probabilities, task_type), task_type, shape)

    actual_names = np.full(shape, "_background_")
    for annotation in coco.anns.values():
        mask = coco.annToMask(annotation).astype(bool)
        name = coco.cats[annotation["category_id"]]["name"]
        actual_names[mask] = name
        assert annotation["score"] == pytest.approx(probabilities[names.index(name)][mask].mean(), abs=1e-4)
    assert np.array_equal(actual_names, np.array(names)[probabilities.argmax(0)])
    assert [category["name"] for category in coco.cats.values()] == [name for name in names if name != "_background_"]
    assert min(coco.cats) == 1


def test_extract_regions_keeps_a_hole_and_the_island_in_it():
    probabilities = np.zeros((12, 14), np.float32)
    probabilities[1:10, 2:12] = 0.75
    probabilities[3:8, 4:10] = 0
    probabilities[5, 6:8] = 1

    ring, island = extract_regions(probabilities, BINARY)

    assert (ring.area, ring.box, ring.score) == (60, (2, 1, 10, 9), 0.75)
    assert island == Region(1, "foreground", 1.0, 2, (6, 5, 2, 1), (6, 5, 6, 6, 8, 6, 8, 5))


def test_extract_regions_rejects_too_many_regions_unless_min_area_removes_them():
    probabilities = np.zeros((400, 400), np.float32)
    probabilities[::2, ::2] = 1
    with pytest.raises(InputError, match=r"40000 regions.*10000.*min_area"):
        extract_regions(probabilities, BINARY)
    assert extract_regions(probabilities, BINARY, min_area=2) == []


def test_extract_regions_rejects_too_many_holes():
    probabilities = np.ones((801, 801), np.float32)
    probabilities[1::2, 1::2] = 0
    with pytest.raises(InputError, match=r"160000 holes.*100000"):
        extract_regions(probabilities, BINARY)


def test_build_coco_document_lists_images_without_regions():
    regions = extract_regions(np.ones((2, 3), np.float32), BINARY)
    images = [
        ImageRegions("a.png", 3, 2, regions),
        ImageRegions("b.png", 5, 4, []),
        ImageRegions("c.png", 3, 2, regions),
    ]
    document = build_coco_document(images, ["foreground"])
    assert document["images"][1] == {"id": 2, "file_name": "b.png", "width": 5, "height": 4}
    assert [(entry["id"], entry["image_id"]) for entry in document["annotations"]] == [(1, 1), (2, 3)]
