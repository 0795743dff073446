"""`DataRoot` finds each published dataset in its original and repackaged layouts."""

import csv
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from lowlevel_seg.data.sources.catalog import DataRoot, load_catalog
from tests.support.images import generate_region, write_stub_files


class LayoutCase(NamedTuple):
    dataset: str
    split: str
    image_path: str
    mask_path: str
    ignored_paths: tuple[str, ...] = ()


COD10K_STEM = "COD10K-CAM-1-Aquatic-3-Crab-1"
CAMO_STEM = "camourflage_00001"
CASIA1_STEM = "Sp_D_NNN_A_nat0019_cha0039_0320"
CASIA2_STEM = "Tp_D_CND_M_N_ani00018_sec00096_00138"
COMBINED_TRAINING_FILES = (
    f"TrainDataset/Imgs/{COD10K_STEM}.png",
    f"TrainDataset/Imgs/{CAMO_STEM}.png",
    f"TrainDataset/GT/{COD10K_STEM}.png",
    f"TrainDataset/GT/{CAMO_STEM}.png",
)
LAYOUT_CASES = [
    LayoutCase(
        "cod10k",
        "train",
        f"COD10K-v3/Train/Image/{COD10K_STEM}.jpg",
        f"COD10K-v3/Train/GT_Object/{COD10K_STEM}.png",
        (
            "COD10K-v3/Train/Image/COD10K-NonCAM-1-Amphibian-1.png",
            "COD10K-v3/Train/GT_Object/COD10K-NonCAM-1-Amphibian-1.png",
            f"COD10K-v3/Train/GT_Edge/{COD10K_STEM}.png",
        ),
    ),
    LayoutCase(
        "cod10k",
        "test",
        f"COD10K-v3/Test/Image/{COD10K_STEM}.jpg",
        f"COD10K-v3/Test/GT_Object/{COD10K_STEM}.png",
        (
            "COD10K-v3/Test/Image/COD10K-NonCAM-1-Amphibian-1.png",
            "COD10K-v3/Test/GT_Object/COD10K-NonCAM-1-Amphibian-1.png",
            f"COD10K-v3/Test/GT_Edge/{COD10K_STEM}.png",
        ),
    ),
    LayoutCase(
        "cod10k",
        "train",
        f"TrainDataset/Imgs/{COD10K_STEM}.png",
        f"TrainDataset/GT/{COD10K_STEM}.png",
        COMBINED_TRAINING_FILES,
    ),
    LayoutCase("cod10k", "train", f"TrainDataset/Image/{COD10K_STEM}.jpg", f"TrainDataset/GT/{COD10K_STEM}.png"),
    LayoutCase(
        "cod10k", "test", f"TestDataset/COD10K/Imgs/{COD10K_STEM}.jpg", f"TestDataset/COD10K/GT/{COD10K_STEM}.png"
    ),
    LayoutCase(
        "cod10k", "test", f"TestDataset/COD10K/Image/{COD10K_STEM}.jpg", f"TestDataset/COD10K/GT/{COD10K_STEM}.png"
    ),
    LayoutCase(
        "camo",
        "train",
        f"CAMO-V.1.0/Images/Train/{CAMO_STEM}.jpg",
        f"CAMO-V.1.0/GT/{CAMO_STEM}.png",
        ("CAMO-V.1.0/GT/camourflage_00002.png", "CAMO-V.1.0/Images/Test/camourflage_00002.jpg"),
    ),
    LayoutCase(
        "camo", "test", f"CAMO-V.1.0-CVIU2019/Images/Test/{CAMO_STEM}.jpg", f"CAMO-V.1.0-CVIU2019/GT/{CAMO_STEM}.png"
    ),
    LayoutCase(
        "camo",
        "train",
        f"TrainDataset/Imgs/{CAMO_STEM}.png",
        f"TrainDataset/GT/{CAMO_STEM}.png",
        COMBINED_TRAINING_FILES,
    ),
    LayoutCase("camo", "test", f"TestDataset/CAMO/Imgs/{CAMO_STEM}.jpg", f"TestDataset/CAMO/GT/{CAMO_STEM}.png"),
    LayoutCase(
        "chameleon",
        "test",
        "CHAMELEON/animals/animal-1.jpg",
        "CHAMELEON/masks/mask-1.png",
        ("custom/masks/mask-1.png",),
    ),
    LayoutCase("chameleon", "test", "TestDataset/CHAMELEON/Imgs/animal-1.jpg", "TestDataset/CHAMELEON/GT/animal-1.png"),
    LayoutCase(
        "istd",
        "train",
        "ISTD_Dataset/train/train_A/1-1.png",
        "ISTD_Dataset/train/train_B/1-1.png",
        ("ISTD_Dataset/train/train_C/1-1.png",),
    ),
    LayoutCase("nc4k", "test", "TestDataset/NC4K/Imgs/1002.jpg", "TestDataset/NC4K/GT/1002.png"),
    LayoutCase("istd", "test", "istd/test/test_A/1-1.png", "istd/test/test_B/1-1.png"),
    LayoutCase(
        "sbu",
        "train",
        "SBU-shadow/SBUTrain4KRecoveredSmall/ShadowImages/a.jpg",
        "SBU-shadow/SBUTrain4KRecoveredSmall/ShadowMasks/a.png",
    ),
    LayoutCase(
        "sbu",
        "test",
        "SBU-shadow/SBU-shadow/SBU-Test/ShadowImages/a.jpg",
        "SBU-shadow/SBU-shadow/SBU-Test/ShadowMasks/a.png",
    ),
    LayoutCase(
        "cuhk",
        "train",
        "CUHK/image/out_of_focus0001.JPG",
        "CUHK/gt/out_of_focus0001.png",
        (
            "CUHK/image/motion0001.png",
            "CUHK/image/out_of_focus0037.png",
            "CUHK/gt/motion0001.png",
            "CUHK/gt/out_of_focus0037.png",
        ),
    ),
    LayoutCase(
        "cuhk",
        "test",
        "image/out_of_focus0037.jpg",
        "gt/out_of_focus0037.png",
        ("image/out_of_focus0001.jpg", "gt/out_of_focus0001.png"),
    ),
    LayoutCase("cuhk", "train", "train_data/1204source/1.bmp", "train_data/1204gt/1.bmp"),
    LayoutCase("cuhk", "test", "test_data/CUHK/xu100-source/1.bmp", "test_data/CUHK/xu100-gt/1.bmp"),
    LayoutCase("dut", "train", "DUT-DBD_Dataset/DUT600S_Training/1.jpg", "DUT-DBD_Dataset/DUT600GT_Training/1.bmp"),
    LayoutCase("dut", "test", "DUT-DBD_Dataset/DUT500S-Testing/1.jpg", "DUT-DBD_Dataset/DUT500GT-Testing/1.bmp"),
    LayoutCase("dut", "test", "test_data/DUT/dut500-source/1.bmp", "test_data/DUT/dut500-gt/1.bmp"),
    LayoutCase(
        "casia2",
        "train",
        f"CASIA2/Tp/{CASIA2_STEM}.tif",
        f"CASIA2/CASIA 2 Groundtruth/{CASIA2_STEM}_gt.png",
        ("CASIA2/Au/Au_ani_00138.jpg",),
    ),
    LayoutCase(
        "casia2", "train", f"CASIA 2.0/Tp/{CASIA2_STEM}.tif", f"masks/CASIA2.0_Groundtruth/{CASIA2_STEM}_gt3.png"
    ),
    LayoutCase(
        "casia2",
        "train",
        f"CASIA2.0_revised/Tp/{CASIA2_STEM}.jpg",
        "CASIA2.0_Groundtruth/Tp_S_NNN_M_N_a00001_b00002_00138_gt.png",
    ),
    LayoutCase("casia2", "train", f"caisa/train_image/{CASIA2_STEM}.tif", f"caisa/train_mask/{CASIA2_STEM}_gt.png"),
    LayoutCase(
        "casia1",
        "test",
        f"CASIA1/Sp/{CASIA1_STEM}.jpg",
        f"CASIA1/CASIA 1.0 groundtruth/Sp/{CASIA1_STEM}_gt.png",
        ("CASIA1/Au/Au_ani_0320.jpg",),
    ),
    LayoutCase(
        "casia1",
        "test",
        f"CASIA 1.0 dataset/Modified Tp/Tp/CM/{CASIA1_STEM}.jpg",
        f"CASIA 1.0 groundtruth/CM/{CASIA1_STEM}_gt.png",
    ),
    LayoutCase(
        "casia1", "test", f"CASIA 1.0 dataset/Tp/Sp/{CASIA1_STEM}.jpg", f"CASIA 1.0 groundtruth/CM/{CASIA1_STEM}_gt.png"
    ),
    LayoutCase("casia1", "train", f"caisa/test_image/{CASIA1_STEM}.jpg", f"caisa/test_mask/{CASIA1_STEM}_gt.png"),
    LayoutCase(
        "imd2020", "test", "IMD2020/z5/00022_fake.jpg", "IMD2020/z5/00022_fake_mask.png", ("IMD2020/z5/00022_orig.jpg",)
    ),
    LayoutCase(
        "cod10k",
        "train",
        f"COD10K_CAMO_CombinedTrainingDataset/Image/{COD10K_STEM}.jpg",
        f"COD10K_CAMO_CombinedTrainingDataset/GT/{COD10K_STEM}.png",
    ),
    LayoutCase(
        "camo",
        "train",
        f"COD10K_CAMO_CombinedTrainingDataset/Image/{CAMO_STEM}.jpg",
        f"COD10K_CAMO_CombinedTrainingDataset/GT/{CAMO_STEM}.png",
    ),
    LayoutCase(
        "cod10k",
        "test",
        f"COD10K_TestingDataset/Image/{COD10K_STEM}.jpg",
        f"COD10K_TestingDataset/GT/{COD10K_STEM}.png",
    ),
    LayoutCase("camo", "test", f"CAMO_TestingDataset/Image/{CAMO_STEM}.jpg", f"CAMO_TestingDataset/GT/{CAMO_STEM}.png"),
    LayoutCase(
        "chameleon", "test", "CHAMELEON_TestingDataset/Image/animal-1.jpg", "CHAMELEON_TestingDataset/GT/animal-1.png"
    ),
    LayoutCase(
        "imd2020",
        "test",
        "1a07yi/c8swtoq_0.jpg",
        "1a07yi/c8swtoq_0_mask.png",
        ("1a07yi/1a07yi_orig.jpg", "custom/a.jpg", "custom/a_mask.png", "scans/b_orig.jpg", "scans/b.jpg"),
    ),
    LayoutCase("imd2020", "test", "IMD2020_test/img/c94scmh_0.jpg", "IMD2020_test/mask/c94scmh_0_mask.png"),
]


def find_dataset(root, name, split):
    return DataRoot(Path(root)).find_dataset(name, split)


def list_relative_pairs(sample_set, root):
    root = Path(root).absolute()
    return [
        (str(sample.image_path.relative_to(root)), str(sample.mask_path.relative_to(root)))
        for sample in sample_set.samples
    ]


def read_tsv_rows(path):
    """Return the rows without the header."""
    return [tuple(row) for row in csv.reader(path.read_text().splitlines(), delimiter="\t")][1:]


@pytest.mark.parametrize("case", LAYOUT_CASES, ids=lambda case: case.image_path)
@pytest.mark.parametrize("directory", ["data", "data/downloads/with space"])
def test_data_root_finds_layout(case, directory):
    write_stub_files(directory, [case.image_path, case.mask_path, *case.ignored_paths])
    sample_set = find_dataset("data", case.dataset, case.split)
    assert list_relative_pairs(sample_set, directory) == [(case.image_path, case.mask_path)]
    assert not sample_set.excluded_files
    published_count = load_catalog()[case.dataset].get_split(case.split).published[0]
    assert sample_set.departures == (f"1 pairs where {published_count} were published",)
    has_inverted_masks = "out_of_focus" in case.image_path  # the original CUHK archive
    expected = ~generate_region((8, 8)) if has_inverted_masks else generate_region((8, 8))
    np.testing.assert_array_equal(sample_set.samples[0].read_mask().pixels, expected)


def test_data_root_finds_all_datasets_in_one_directory():
    first_cases = {}
    for case in LAYOUT_CASES:
        first_cases.setdefault((case.dataset, case.split), case)
    del first_cases["casia1", "train"]  # another layout of the same, only split
    binary_datasets = {name for name, entry in load_catalog().items() if not entry.classes}
    assert {case.dataset for case in first_cases.values()} == binary_datasets
    for case in first_cases.values():
        write_stub_files("data", [case.image_path, case.mask_path])
    root = DataRoot(Path("data"))
    for case in first_cases.values():
        assert list_relative_pairs(root.find_dataset(case.dataset, case.split), "data") == [
            (case.image_path, case.mask_path)
        ]


def test_data_root_accepts_dataset_directory_as_root():
    write_stub_files("COD10K-v3/Test", [f"Image/{COD10K_STEM}.jpg", f"GT_Object/{COD10K_STEM}.png"])
    assert [sample.name for sample in find_dataset("COD10K-v3", "COD10K", "test").samples] == [COD10K_STEM]


def test_data_root_selects_largest_copy_through_symlink():
    write_stub_files("a/SBU-Test", ["ShadowImages/1.jpg", "ShadowMasks/1.png"])
    write_stub_files("b", ["ShadowImages/1.png", "ShadowImages/2.png", "ShadowMasks/1.png", "ShadowMasks/2.png"])
    Path("c").mkdir()
    Path("c/SBU-Test").symlink_to("../b")
    sample_set = find_dataset(".", "sbu", "test")
    assert len(sample_set.samples) == 2
    assert sample_set.excluded_files == {"other copies, not used": [Path("a/SBU-Test/ShadowImages").absolute()]}


def test_data_root_pairs_casia1_as_listed(shared):
    expected = read_tsv_rows(shared / "data/lists/casia1_pairs.tsv")
    unpaired_image = "Sp/Sp_D_NRN_A_sce0011_cha0011_0542.jpg"
    write_stub_files("CASIA1", [unpaired_image, *chain.from_iterable(expected)])
    sample_set = find_dataset(".", "casia1", "test")
    assert sorted(list_relative_pairs(sample_set, "CASIA1")) == sorted(expected)
    assert list(sample_set.excluded_files.values()) == [[Path("CASIA1", unpaired_image).absolute()]]
    assert not sample_set.departures


def test_data_root_pairs_renamed_casia2_masks_by_serial(shared):
    image_names = (shared / "data/lists/casia2_images.txt").read_text().split()
    mask_names = [f"{Path(name).stem}_gt.png" for name in image_names]
    mask_names[::9] = [name.replace("_N_", "_X_") for name in mask_names[::9]]
    write_stub_files("CASIA2/Tp", image_names)
    write_stub_files("CASIA 2 Groundtruth", mask_names)
    sample_set = find_dataset(".", "casia2", "train")
    assert len(sample_set.samples) == 5123
    assert not sample_set.departures
    assert all(sample.mask_path.stem.endswith(f"{sample.image_path.stem[-5:]}_gt") for sample in sample_set.samples)


@pytest.mark.parametrize("directory", ["data/IMD2020", "data"])
def test_data_root_pairs_imd2020_as_listed(directory, shared):
    rows = read_tsv_rows(shared / "data/lists/imd2020.tsv")
    write_stub_files(directory, set(chain.from_iterable(rows)))
    sample_set = find_dataset("data", "imd2020", "test")
    assert sorted(list_relative_pairs(sample_set, directory)) == sorted((image, mask) for image, mask, _ in rows)
    assert len(sample_set.samples) == 2010
    assert len({sample.scene for sample in sample_set.samples}) == 414
    assert not sample_set.departures
    assert not sample_set.excluded_files


@pytest.mark.parametrize(("split", "expected_count"), [("train", 1330), ("test", 540)])
def test_data_root_finds_published_istd_count(split, expected_count, shared):
    names = (shared / f"data/lists/istd_{split}.txt").read_text().split()
    for suffix in "ABC":
        write_stub_files(f"ISTD_Dataset/{split}/{split}_{suffix}", names)
    sample_set = find_dataset(".", "istd", split)
    assert len(sample_set.samples) == expected_count
    assert not sample_set.departures


def test_data_root_splits_real_cuhk_as_listed(shared):
    root = DataRoot(shared / "data")
    train_names = [sample.name for sample in root.find_dataset("cuhk", "train").samples]
    test_names = [sample.name for sample in root.find_dataset("cuhk", "test").samples]
    assert (len(train_names), len(test_names)) == (604, 100)
    assert set(test_names) == set((shared / "data/lists/cuhk_test.txt").read_text().split())
    assert set(train_names).isdisjoint(test_names)
