"""Signatures match the copies of an image, and no other images."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from lowlevel_seg.data.content_signatures import (
    compute_image_signature,
    compute_mask_signature,
    find_matches,
    remove_masks,
)
from lowlevel_seg.data.discovery import find_catalog_splits
from lowlevel_seg.data.fixed_cameras import select_identifying_parts
from lowlevel_seg.data.holdout import group_scenes
from tests.support.images import generate_image, generate_mask

SIZE = (300, 200)


def compute_signature(image, mask):
    return np.concatenate([compute_image_signature(image), compute_mask_signature(np.asarray(mask) > 127)])


@pytest.fixture(scope="module")
def references():
    return np.stack([compute_signature(generate_image(seed, SIZE), generate_mask(SIZE, seed)) for seed in range(100)])


@settings(max_examples=50)
@given(
    seed=st.integers(0, 99),
    size=st.tuples(st.integers(96, 700), st.integers(96, 700)),
    quality=st.integers(40, 95),
    transpose_method=st.sampled_from([None, *Image.Transpose]),
)
def test_find_matches_pairs_duplicate_only_with_original(references, seed, size, quality, transpose_method):
    image = generate_image(seed, SIZE).resize(size)
    mask = generate_mask(SIZE, seed).resize(size, Image.Resampling.NEAREST)
    if transpose_method is not None:
        image = image.transpose(transpose_method)
        mask = mask.transpose(transpose_method)
    jpeg_buffer = io.BytesIO()
    image.save(jpeg_buffer, "JPEG", quality=quality)
    query = compute_signature(Image.open(jpeg_buffer), mask)[None]
    assert find_matches(query, references).tolist() == [[0, seed]]


def test_find_matches_compares_masks_only_if_both_signatures_have_one(references):
    query = compute_signature(generate_image(7, SIZE), generate_mask(SIZE, 60))[None]
    assert find_matches(query, references).tolist() == []
    assert find_matches(remove_masks(query), references).tolist() == [[0, 7]]
    assert find_matches(query, remove_masks(references)).tolist() == [[0, 7]]


@pytest.mark.parametrize(("degrees", "is_duplicate"), [(0, False), (180, True)])
def test_select_identifying_parts_ignores_different_mask_only_if_rotated(degrees, is_duplicate):
    signatures = [
        compute_signature(generate_image(), generate_mask()),
        compute_signature(generate_image().rotate(degrees), generate_mask(shift=15)),
    ]
    selected = select_identifying_parts(np.stack(signatures))
    assert ([0, 1] in find_matches(selected, selected).tolist()) == is_duplicate


def test_find_matches_uses_one_representative_for_large_cluster(references):
    noise = np.random.default_rng(0).normal(0, 0.005, (500, references.shape[1])).astype(np.float32)
    signatures = np.concatenate([references[0] + noise, references[1:]])
    expected = [[index, 0 if index < 500 else index] for index in range(len(signatures))]
    assert sorted(find_matches(signatures, signatures).tolist()) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("root", "name", "expected"),
    [("data", "cuhk", {}), ("benchmarks", "camo", {"camo/camourflage_00833": "camo/camourflage_00175"})],
)
def test_group_scenes_merges_only_duplicates_in_real_datasets(shared, root, name, expected):
    """CAMO's 00833 is its 00175, rotated by 180 degrees."""
    splits = find_catalog_splits(shared / root, [name], [name])
    group_names = group_scenes([*splits.train, *splits.test])
    assert {scene: group for scene, group in group_names.items() if scene != group} == expected
