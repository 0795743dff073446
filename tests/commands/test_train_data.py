"""How train and evaluate find, split and validate binary datasets."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tests.support.commands import (
    SMALL_DECODER,
    TINY,
    assert_contains,
    get_error_message,
    read_json,
    read_scored_names,
    run_command,
    run_training,
)
from tests.support.images import generate_image, generate_mask, save_image, write_dataset_directory, write_pair

DIRECTORY_DATA = ["task=forgery", "data=folder", "data_root=dataset"]
TRAIN_OVERRIDES = [*DIRECTORY_DATA, SMALL_DECODER]


def write_istd(split, scenes, images_per_scene):
    for scene in scenes:
        for index in range(images_per_scene):
            name = f"{scene}-{index}.png"
            write_pair(f"data/ISTD/{split}/{split}_A/{name}", f"data/ISTD/{split}/{split}_B/{name}")


def count_runs():
    return len(list(Path("outputs").iterdir()))


def test_missing_catalog_dataset_error_names_root_layout_and_download(monkeypatch):
    monkeypatch.setenv("LOWLEVEL_SEG_DATA", "other_root")
    assert_contains(
        get_error_message("train", "task=camouflage"),
        str(Path("other_root").absolute()),
        "Train/GT_Object",
        "TrainDataset",
        "github.com/DengPingFan",
        "data=synthetic",
    )


def test_missing_dataset_directory_error_names_layout():
    assert_contains(get_error_message("train", *DIRECTORY_DATA), str(Path("dataset").absolute()), "/images", "/masks")


def test_train_records_and_prints_departures_from_published_data(capsys):
    for split, index in (("Train", 1), ("Train", 2), ("Test", 3)):
        write_pair(
            f"data/COD10K-v3/{split}/Image/COD10K-CAM-{index}.jpg",
            f"data/COD10K-v3/{split}/GT_Object/COD10K-CAM-{index}.png",
        )
    save_image(generate_mask((40, 40)), "data/COD10K-v3/Test/GT_Object/COD10K-CAM-3.png")
    result = run_training("run", "task=camouflage", SMALL_DECODER)
    assert list(result["scores"]) == ["cod10k"]
    assert result["absent"] == {"train": ["camo"], "test": ["camo", "chameleon"]}
    assert "cod10k (train): 2 pairs where 3040 were published" in result["departures"]
    assert result["defects"]["test"] == {"cod10k": {"masks of another aspect ratio, stretched": 1}}
    assert_contains(capsys.readouterr().out, *result["departures"])


def test_istd_validation_holds_out_whole_scenes_under_any_task():
    write_istd("train", range(5), 3)
    write_istd("test", [100], 2)
    overrides = ["task=forgery", "data.train=istd", "data.test=[istd]", "val_fraction=0.3"]
    result = run_training("run", *overrides, SMALL_DECODER)
    validation_names = read_scored_names("run", "validation")
    assert len(validation_names) == 6
    assert len({name.split("-")[0] for name in validation_names}) == 2
    assert result["images"] == {"train": {"istd": 9}, "val": {"validation": 6}, "test": {"istd": 2}}


def test_train_rejects_unsplit_dataset_as_both_train_and_test():
    message = get_error_message("train", "task=forgery", "data.train=casia1")
    assert_contains(message, "casia1", "data.test", "test=false")


def test_unsplit_directory_holdout_depends_on_split_seed_and_is_reused_by_evaluate():
    write_dataset_directory("dataset", 10)
    result = run_training("run", *TRAIN_OVERRIDES, "val_fraction=0.25")
    assert result["images"] == {"train": {"train": 6}, "val": {"validation": 2}, "test": {"test": 2}}
    run_training("other_seed", *TRAIN_OVERRIDES, "seed=1")
    run_training("other_split_seed", *TRAIN_OVERRIDES, "split_seed=1")
    test_names = read_scored_names("run")
    assert read_scored_names("other_seed") == test_names
    assert read_scored_names("other_split_seed") != test_names

    run_command("evaluate", "model=run", "data_root=dataset", "output=evaluation")
    assert read_json("evaluation/result.json")["scores"]["test"] == result["scores"]["test"]
    write_pair("dataset/images/new.jpg", "dataset/masks/new.png")
    run_command("evaluate", "model=run", "data_root=dataset", "output=evaluation")
    assert read_scored_names("evaluation") == [*test_names, "new"]


@pytest.mark.parametrize("layout", ["dataset/{split}/{kind}", "dataset/{kind}/{split}"])
def test_split_directory_defines_all_splits(layout):
    for split, image_count in (("Train", 4), ("valid", 2), ("test", 3)):
        image_directory = layout.format(split=split, kind="images")
        mask_directory = layout.format(split=split, kind="masks")
        for index in range(image_count):
            write_pair(f"{image_directory}/{index}.png", f"{mask_directory}/{index}.png")
    result = run_training("run", *TRAIN_OVERRIDES)
    assert result["images"] == {"train": {"train": 4}, "val": {"validation": 2}, "test": {"test": 3}}
    for key in ("val_fraction", "data.test_fraction"):
        assert key in get_error_message("train", *TINY, *DIRECTORY_DATA, f"{key}=0.1")


@pytest.mark.parametrize("test_override", ["test=true", "test=false"])
def test_train_excludes_duplicates_of_test_images(test_override):
    write_dataset_directory("dataset/train", 4)
    write_dataset_directory("dataset/test", 2)
    shutil.copy("dataset/test/images/0.jpg", "dataset/train/images/3.jpg")
    result = run_training("run", *TRAIN_OVERRIDES, test_override)
    assert result["images"]["train"] == {"train": 3}
    assert result["departures"] == ["train (train): left out 1 copies of validation or test photos"]


def test_negatives_need_no_masks_and_are_never_held_out():
    write_dataset_directory("dataset", 5)
    for index in range(3):
        save_image(generate_image(index), f"clean images/{index}.jpg")
    result = run_training("run", *TRAIN_OVERRIDES, "negatives=clean images", "val_fraction=0.5")
    assert result["images"] == {"train": {"train": 2, "negatives": 3}, "val": {"validation": 2}, "test": {"test": 1}}
    message = get_error_message("train", *TINY, *DIRECTORY_DATA, "negatives=dataset")
    assert_contains(message, "negatives", "dataset/images/0.jpg")


def test_invert_masks_gives_same_scores_in_train_and_evaluate():
    write_dataset_directory("dataset", 5)
    expected_scores = run_training("original", *TRAIN_OVERRIDES)["scores"]
    for path in Path("dataset/masks").iterdir():
        Image.open(path).point(lambda value: 255 - value).save(path)
    assert run_training("inverted", *TRAIN_OVERRIDES, "data.invert_masks=true")["scores"] == expected_scores
    run_command("evaluate", "model=inverted", "data=folder", "data_root=dataset", "output=evaluation")
    assert read_json("evaluation/result.json")["scores"] == expected_scores


def test_run_hash_depends_on_mask_content_but_not_on_data_root():
    write_dataset_directory("dataset", 5)
    run_command("train", *TINY, *TRAIN_OVERRIDES)
    Path("dataset").rename("moved")
    run_command("train", *TINY, *TRAIN_OVERRIDES, "data_root=moved")
    assert count_runs() == 1
    save_image(generate_mask(shift=20), "moved/masks/1.png")
    run_command("train", *TINY, *TRAIN_OVERRIDES, "data_root=moved")
    assert count_runs() == 2


def test_train_names_every_invalid_file_before_first_step():
    write_dataset_directory("dataset/train", 4)
    write_dataset_directory("dataset/test", 2)
    os.truncate("dataset/test/images/1.jpg", 700)
    save_image(generate_mask((50, 50)), "dataset/train/masks/2.png")
    message = get_error_message("train", *TINY, *TRAIN_OVERRIDES, "run_dir=run")
    assert_contains(message, "test/images/1.jpg", "train/masks/2.png", "50x50")
    assert not Path("run/last.ckpt").exists()
    Path("dataset/train/masks/2.png").unlink()
    assert_contains(get_error_message("train", *TINY, *TRAIN_OVERRIDES), "dataset/train/images/2.jpg", "negatives=")


def test_train_and_check_reject_training_set_with_only_empty_masks():
    for path in (write_dataset_directory("dataset", 5) / "masks").iterdir():
        save_image(Image.new("L", (96, 64)), path)
    message = get_error_message("train", *TINY, *TRAIN_OVERRIDES)
    assert_contains(message, "train", "mask", str(Path("dataset").absolute()))
    assert get_error_message("check", *DIRECTORY_DATA) == message
