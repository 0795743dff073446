"""The check command, on binary datasets."""

import os
from pathlib import Path

import pytest
from PIL import Image

from tests.support.commands import assert_contains, get_error_message, read_json, run_command
from tests.support.images import generate_mask, save_image, write_dataset_directory, write_pair

DIRECTORY_DATA = ["task=forgery", "data=folder", "data_root=dataset"]


@pytest.mark.parametrize(
    ("train_directory", "unassigned_directory", "expected_path"),
    [
        ("dataset/train/{kind}", "dataset/test_set/{kind}", "dataset/test_set"),
        ("dataset/{kind}/train", "dataset/{kind}/eval", "dataset/images/eval"),
        ("dataset/{kind}/train", "dataset/{kind}", "dataset/images/a.png"),
    ],
)
def test_check_rejects_images_outside_split_directories(train_directory, unassigned_directory, expected_path):
    for directory in (train_directory, unassigned_directory):
        write_pair(f"{directory.format(kind='images')}/a.png", f"{directory.format(kind='masks')}/a.png")
    assert expected_path in get_error_message("check", *DIRECTORY_DATA)


def test_check_reports_every_defect(capsys):
    write_dataset_directory("dataset/train", 7)
    write_dataset_directory("dataset/test", 2)
    os.truncate("dataset/train/images/0.jpg", 700)
    Path("dataset/train/masks/1.png").unlink()
    Path("dataset/train/images/2.jpg").unlink()
    save_image(generate_mask((48, 32)), "dataset/train/masks/3.png")
    save_image(Image.new("L", (96, 64)), "dataset/train/masks/4.png")
    save_image(generate_mask().point(lambda value: value // 255), "dataset/train/masks/5.png")
    save_image(Image.open("dataset/test/images/1.jpg").resize((192, 128)), "dataset/train/images/6.jpg", quality=60)

    assert "train/images/0.jpg" in get_error_message("check", *DIRECTORY_DATA, "output=report")
    report = read_json("report/check.json")
    summary = report["sets"]["train (train)"]
    assert (summary["pairs"], len(summary["unusable"]), summary["empty_masks"]) == (5, 1, ["4"])
    assert summary["encodings"] == {"grey 0/255": 2, "grey 0/1": 1, "all black": 1}
    assert summary["foreground_share"] == pytest.approx(0.75 * 0.152, abs=0.003)
    assert summary["defects"] == {
        "photos with no mask": ["dataset/train/images/1.jpg"],
        "masks with no photo, left out": ["dataset/train/masks/2.png"],
        "masks of another size, resized": ["3", "6"],
    }
    assert report["duplicates"] == {"test (test) in train (train)": [["1", "6"]]}
    assert_contains(capsys.readouterr().out, "report/check.json", "report/overlays.png", *summary["defects"])
    assert Image.open("report/overlays.png").width > 4 * 224


@pytest.mark.parametrize(
    ("task", "expected_pair_counts"),
    [
        ("camouflage", {"cod10k (train)": 36, "cod10k (test)": 12}),
        ("shadow_sbu", {"sbu (train)": 40, "sbu (test)": 10}),
        ("defocus", {"cuhk (train)": 604, "cuhk (test)": 100}),
        ("forgery", {"casia1 (test)": 201}),
    ],
)
def test_check_accepts_real_datasets(task, expected_pair_counts, shared):
    run_command("check", f"task={task}", f"data_root={shared}/data")
    summaries = read_json(f"outputs/check-{task}/check.json")["sets"]
    assert {name: summary["pairs"] for name, summary in summaries.items()} == expected_pair_counts
    # The foreground is the minority class in all four, so inverted masks would exceed 0.5.
    assert all(0.02 < summary["foreground_share"] < 0.5 for summary in summaries.values())
