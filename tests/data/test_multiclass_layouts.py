"""How check, train and evaluate find and split multi-class datasets."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.commands import (
    SMALL_RESNET,
    SMALL_U2PL,
    TINY,
    assert_contains,
    get_error_message,
    read_json,
    run_command,
    run_training,
)
from tests.support.images import generate_image, generate_mask, save_image, write_multiclass_pair

DIRECTORY_DATA = ["task=rain", "data=folder", "data_root=dataset", "task.classes.names=[sky,car,road]"]


def run_check(*arguments):
    """Run check, and return its summary of each dataset."""
    run_command("check", *arguments, "output=check")
    return read_json("check/check.json")["sets"]


def write_split_directory():
    """Write 4 training and 2 test images of different sizes. Image 0 has no mask."""
    for index, split in enumerate(["train"] * 4 + ["test"] * 2):
        mask_path = f"dataset/{split}/masks/{index}.png" if index else None
        write_multiclass_pair(f"dataset/{split}/images/{index}.jpg", mask_path, size=(40 + 25 * index, 70))


@pytest.mark.parametrize("layout", ["{kind}/{split}/wiper", "WCity/{split}/{kind}"])
@pytest.mark.parametrize("image_suffix", ["", "_leftImg8bit"])
def test_check_finds_rainy_wcity(layout, image_suffix):
    for index, split in enumerate(["train"] * 5 + ["val"]):
        image_stem = f"data/{layout.format(kind='leftImg8bit', split=split)}/{index}"
        mask_stem = f"data/{layout.format(kind='gtFine', split=split)}/{index}"
        mask_path = f"{mask_stem}_gtFine_labelTrainIds.png" if index > 2 else None
        write_multiclass_pair(f"{image_stem}{image_suffix}.png", mask_path)
        save_image(Image.new("RGB", (96, 64), "red"), f"{mask_stem}_gtFine_color.png")
    pair_counts = {name: summary["pairs"] for name, summary in run_check("task=rain").items()}
    assert pair_counts == {"rainy_wcity (train)": 2, "rainy_wcity (unlabelled)": 3, "rainy_wcity (test)": 1}


def test_check_finds_real_camvid(shared):
    summaries = run_check("task=rain", "data=camvid", f"data_root={shared}/data")
    assert [summary["pairs"] for summary in summaries.values()] == [73, 294, 59]
    class_fractions = summaries["camvid (test)"]["class_shares"]
    assert set(sorted(class_fractions, key=class_fractions.get)[-3:]) == {"sky", "building", "road"}
    assert 0.9 < sum(class_fractions.values()) < 1  # The remaining pixels are ignored.


def test_check_rejects_camvid_without_its_class_preset():
    assert "data=camvid" in get_error_message("check", "task=rain", "data.train=camvid")


def test_train_accepts_mixed_image_sizes_and_excludes_test_duplicates_from_unlabelled():
    write_split_directory()
    write_multiclass_pair("extra/a.jpg")
    shutil.copy("dataset/test/images/4.jpg", "extra/copy.jpg")
    Image.open("dataset/test/images/5.jpg").resize((100, 50)).save("extra/near_duplicate.png")
    result = run_training("run", *DIRECTORY_DATA, *SMALL_RESNET, *SMALL_U2PL, "unlabelled=extra")
    assert result["images"] == {"train": {"train": 3}, "unlabelled": {"train": 1, "extra": 1}, "test": {"test": 2}}
    assert list(result["scores"]["test"]["standard"]) == ["miou", "iou/sky", "iou/car", "iou/road"]


def test_train_rejects_image_without_mask_beside_unpaired_mask():
    write_split_directory()
    Path("dataset/train/masks/1.png").rename("dataset/train/masks/misnamed.png")
    message = get_error_message("train", *TINY, *DIRECTORY_DATA, *SMALL_RESNET)
    assert_contains(message, "dataset/train/images/1.jpg", "unlabelled=")


def test_train_rejects_binary_mask():
    write_split_directory()
    save_image(generate_mask((90, 70)), "dataset/train/masks/2.png")
    message = get_error_message("train", *TINY, *DIRECTORY_DATA, *SMALL_RESNET)
    assert_contains(message, "dataset/train/masks/2.png", "255")


def test_labelled_fraction_does_not_read_discarded_masks():
    for index in range(5):
        write_multiclass_pair(f"dataset/images/{index}.jpg", f"dataset/masks/{index}.png")
        Path(f"dataset/masks/{index}.png").write_bytes(b"not an image")
    arguments = [*DIRECTORY_DATA, "data.test_fraction=0", "labelled_fraction=0.4"]
    message = get_error_message("check", *arguments, "output=check")
    labelled_indices = [index for index in range(5) if f"masks/{index}.png" in message]
    assert len(labelled_indices) == 2
    for index in labelled_indices:
        write_multiclass_pair(f"dataset/images/{index}.jpg", f"dataset/masks/{index}.png")
    assert [summary["pairs"] for summary in run_check(*arguments).values()] == [2, 3]


def test_unsplit_fixed_camera_directory_trains_and_evaluates():
    for index in range(7):
        save_image(generate_image(), f"dataset/images/{index}.jpg", quality=90 + index)
        class_ids = np.zeros((64, 96), np.uint8)
        class_ids[:40, 13 * index : 13 * index + 13] = 1
        class_ids[50:] = 255
        save_image(Image.fromarray(class_ids), f"dataset/masks/{index}.png")
    write_multiclass_pair("dataset/images/unlabelled.jpg")
    result = run_training("run", *DIRECTORY_DATA, *SMALL_RESNET, *SMALL_U2PL)
    assert result["images"] == {"train": {"train": 6}, "unlabelled": {"train": 1}, "test": {"test": 1}}
    run_command("evaluate", "model=run", "data_root=dataset", "output=evaluation", "trainer.accelerator=cpu")
    assert read_json("evaluation/result.json")["scores"] == result["scores"]
