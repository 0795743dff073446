"""The commands apply bit depths, EXIF orientations and void labels, and name files in unsupported formats."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import balanced_accuracy_score

import lowlevel_seg
from tests.support.commands import TINY, get_error_message, read_json, run_command, run_training
from tests.support.images import (
    generate_image,
    generate_labels,
    generate_mask,
    generate_region,
    save_image,
    scale_to_bit_depth,
    write_dataset_directory,
    write_image_array,
    write_multiclass_pair,
    write_oriented_pair,
    write_voc_mask,
)

DATA_ARGUMENTS = ["data=folder", "data_root=data"]
SHADOW_ARGUMENTS = ["task=shadow", *DATA_ARGUMENTS]
MULTICLASS_ARGUMENTS = ["task=rain", "task.classes.names=3", *DATA_ARGUMENTS]
CHECK_ARGUMENTS = ["data.test_fraction=0", "output=report"]
SHADOW_BER_THRESHOLD = 125


def write_dataset_with_bit_depth(directory, bit_depth):
    """Write five pairs, and five more images to `extra/`. A `bit_depth` of None writes 8-bit files."""

    def write_image(path, seed):
        values = np.asarray(generate_image(seed))
        write_image_array(path, values if bit_depth is None else scale_to_bit_depth(values, bit_depth))

    for index in range(5):
        save_image(generate_mask(shift=index), f"{directory}/masks/{index}.png")
        write_image(f"{directory}/images/{index}.png", index)
        write_image(f"{directory}/extra/{index}.png", index + 9)


def run_commands_with_bit_depth(directory, bit_depth):
    """Return the scores of train and of evaluate, and the pixels of one prediction."""
    write_dataset_with_bit_depth(directory, bit_depth)
    run_directory = f"{directory}_run"
    bit_depth_argument = f"bit_depth={bit_depth or 'null'}"
    data_arguments = [f"data_root={directory}", bit_depth_argument]
    training = run_training(
        run_directory, "task=shadow", "data=folder", f"negatives={directory}/extra", *data_arguments
    )
    run_command("evaluate", f"model={run_directory}", *data_arguments, "output=evaluation", "trainer.accelerator=cpu")
    run_command(
        "predict", f"model={run_directory}", f"input={directory}/images", "output=predictions", bit_depth_argument
    )
    evaluation = read_json("evaluation/result.json")
    assert training["ber_threshold"] == evaluation["ber_threshold"] == SHADOW_BER_THRESHOLD / 255
    return training["scores"], evaluation["scores"], Image.open("predictions/0.png").tobytes()


def test_commands_give_8_bit_results_for_12_bit_images():
    expected = run_commands_with_bit_depth("data8", None)
    assert run_commands_with_bit_depth("data12", 12) == expected


def test_train_requires_bit_depth_for_12_bit_images():
    write_dataset_with_bit_depth("data", 12)
    assert "bit_depth=12" in get_error_message("train", *TINY, *SHADOW_ARGUMENTS)


def test_check_applies_bit_depth_to_unlabelled_images():
    write_dataset_with_bit_depth("data", 12)
    for index in range(5):
        save_image(Image.fromarray(generate_labels()), f"data/masks/{index}.png")
    unlabelled_arguments = ["unlabelled=data/extra", "labelled_fraction=0.5"]
    run_command("check", *MULTICLASS_ARGUMENTS, *unlabelled_arguments, "bit_depth=12", "output=report")
    summaries = read_json("report/check.json")["sets"]
    actual = [(summary["pairs"], summary["unusable"]) for name, summary in summaries.items() if "unlabelled" in name]
    assert actual == [(2, []), (5, [])]


@pytest.mark.parametrize("path", ["data/images/9.jp2", "negatives/9.jp2"])
def test_check_names_unsupported_image(path):
    write_dataset_directory("data", 2)
    save_image(generate_mask(), "data/masks/9.png")
    save_image(generate_image(), "negatives/1.png")
    save_image(generate_image(1), path)
    message = get_error_message("check", *SHADOW_ARGUMENTS, *CHECK_ARGUMENTS, "negatives=negatives")
    assert path in message
    assert "PNG, JPEG or TIFF" in message


def test_check_names_unsupported_unlabelled_image():
    write_multiclass_pair("data/images/0.png", "data/masks/0.png")
    save_image(generate_image(), "extra/1.jp2")
    assert "extra/1.jp2" in get_error_message("check", *MULTICLASS_ARGUMENTS, *CHECK_ARGUMENTS, "unlabelled=extra")


def test_check_ignores_raw_file_with_jpeg_of_same_name():
    write_dataset_directory("data", 2)
    Path("data/images/0.CR2").write_bytes(b"raw")
    run_command("check", *SHADOW_ARGUMENTS, *CHECK_ARGUMENTS)
    (summary,) = read_json("report/check.json")["sets"].values()
    assert summary["pairs"] == 2
    assert summary["defects"] == {}


@pytest.mark.parametrize("task_arguments", [SHADOW_ARGUMENTS, MULTICLASS_ARGUMENTS], ids=["binary", "multiclass"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_check_rejects_mask_of_stored_pixels(orientation, task_arguments):
    write_oriented_pair(orientation)
    message = get_error_message("check", *task_arguments, *CHECK_ARGUMENTS)
    assert "a.jpg.png" in message
    assert "mask_orientation=stored" in message


def test_evaluate_inherits_mask_orientation():
    for index in range(5):
        write_oriented_pair(3, name=f"{index}.jpg", seed=index)
    expected = run_training("run", *SHADOW_ARGUMENTS, "data.mask_orientation=stored")["scores"]
    run_command("evaluate", "model=run", *DATA_ARGUMENTS, "output=evaluation", "trainer.accelerator=cpu")
    assert read_json("evaluation/result.json")["scores"] == expected


@pytest.fixture
def void_indices():
    """The palette indices of every mask of a dataset in `data/`, whose rows from 40 on are void."""
    indices = generate_region().astype(np.uint8)
    indices[40:] = 255
    for index, split in enumerate(["train", "train", "test"]):
        save_image(generate_image(index), f"data/{split}/images/{index}.png")
        write_voc_mask(f"data/{split}/masks/{index}.png", indices)
    return indices


def test_check_excludes_void_from_foreground(void_indices):
    run_command("check", *SHADOW_ARGUMENTS, "output=report")
    assert read_json("report/check.json")["sets"]["test (test)"]["foreground_share"] == (void_indices == 1).mean()


def test_train_excludes_void_from_scores(void_indices):
    scores = run_training("run", *SHADOW_ARGUMENTS, "task.metrics=[ber,mae]")["scores"]["test"]["standard"]
    is_annotated = void_indices != 255
    target = void_indices[is_annotated]
    prediction = np.rint(lowlevel_seg.load("run").predict("data/test/images/2.png") * 255)[is_annotated]
    assert scores["mae"] == pytest.approx(np.abs(prediction / 255 - target).mean(), abs=1e-5)
    balanced_accuracy = balanced_accuracy_score(target, prediction > SHADOW_BER_THRESHOLD)
    assert scores["ber"] == pytest.approx(100 * (1 - balanced_accuracy), abs=0.01)


def test_score_ignores_predictions_on_void(void_indices):
    save_image(Image.fromarray(void_indices > 0), "predictions/2.png")
    run_command("score", "task=shadow", "predictions=predictions", "masks=data/test/masks", "output=scores.json")
    scores = read_json("scores.json")["scores"]["masks"]
    assert scores["standard"]["ber"] == 0
    assert scores["standard"]["iou"] == 1
    # This protocol resizes the prediction and the mask with different filters, which differ along the contour.
    assert scores["paper"]["iou"] == pytest.approx(1, abs=0.02)
