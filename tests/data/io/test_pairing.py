import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowlevel_seg.data.io.pairing import ImageFile, list_image_files, pair_images_with_masks
from lowlevel_seg.errors import InputError
from tests.support.images import write_stub_files

IGNORED_FILES = ["Thumbs.db", ".DS_Store", "._1.jpg", "__MACOSX/x/1.jpg", ".ipynb_checkpoints/1.jpg", "notes.txt"]


def write_and_pair_files(image_names, mask_names):
    """Return the name of each paired image's mask."""
    write_stub_files("images", image_names)
    write_stub_files("masks", mask_names)
    pairing = pair_images_with_masks(list_image_files(Path("images")), list_image_files(Path("masks")))
    return {str(image.path.relative_to("images")): str(mask.path.relative_to("masks")) for image, mask in pairing.pairs}


@pytest.mark.parametrize(
    "expected",
    [
        {"1.jpg": "1_gt.png", "10.jpg": "10_gt.png"},
        {"a.JPG": "A_MASK.PNG", "b.heic": "b-gt.bmp", "c.jpg": "c.jpg.png"},
        {"my cat v1.2.jpeg": "my cat v1.2.png", "my cat v1.3.jpeg": "my cat v1.3_gt.png"},
        {unicodedata.normalize("NFD", "été.jpg"): unicodedata.normalize("NFC", "été.png")},
        {"x/1.jpg": "x/1.png", "y/z/1.jpg": "y/z/1_gt.png"},
        {"x/1.jpg": "1.png", "y/2.jpg": "2.png"},
        {"face.jpg": "face.png", "face_mask.jpg": "face_mask.png"},
    ],
)
def test_pairing_matches_names(expected):
    assert write_and_pair_files([*expected, *IGNORED_FILES], [*expected.values(), *IGNORED_FILES]) == expected


def test_pairing_requires_same_subdirectory():
    assert write_and_pair_files(["x/1.jpg"], ["y/1.png"]) == {}


@pytest.mark.parametrize(
    ("image_names", "mask_names"),
    [
        (["a.jpg"], ["a.png", "a_gt.png"]),
        (["a.jpg"], ["a.png", "a.bmp"]),
        (["a.jpg", "a.png"], ["a.png"]),
        (["x/a.jpg", "y/a.jpg"], ["a.png"]),
    ],
)
def test_pairing_rejects_multiple_candidates(image_names, mask_names):
    with pytest.raises(InputError) as error:
        write_and_pair_files(image_names, mask_names)
    assert all(f"images/{name}" in str(error.value) for name in image_names)
    assert all(f"masks/{name}" in str(error.value) for name in mask_names)


@given(
    stems=st.sets(st.text("01_a ", min_size=1, max_size=4), min_size=1),
    mask_suffix=st.sampled_from(["", "_gt", "_mask"]),
    rng=st.randoms(),
)
def test_pairing_is_independent_of_order_and_missing_files(stems, mask_suffix, rng):
    image_stems = rng.sample(sorted(stems), rng.randint(0, len(stems)))
    mask_stems = rng.sample(sorted(stems), rng.randint(0, len(stems)))
    images = [ImageFile(stem, Path(stem)) for stem in image_stems]
    masks = [ImageFile(stem + mask_suffix, Path(stem)) for stem in mask_stems]
    pairing = pair_images_with_masks(images, masks)
    expected = [(stem, stem + mask_suffix) for stem in sorted(set(image_stems) & set(mask_stems))]
    assert [(image.name, mask.name) for image, mask in pairing.pairs] == expected
    assert {image.name for image in pairing.unpaired_images} == set(image_stems) - set(mask_stems)


def test_list_image_files_follows_symlinks_but_not_cycles():
    write_stub_files("target", ["a.png"])
    Path("images").mkdir()
    Path("images/symlink").symlink_to("../target")
    Path("images/cycle").symlink_to(".")
    assert [file.name for file in list_image_files(Path("images"))] == ["symlink/a"]
