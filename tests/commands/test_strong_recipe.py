"""Training with `recipe=strong`, and with its `crop` and `jitter` keys."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import lowlevel_seg
from tests.support.commands import (
    SMALL_DECODER,
    SYNTHETIC,
    TINY,
    assert_contains,
    assert_same_model,
    get_error_message,
    read_json,
    run_command,
    run_training,
)
from tests.support.images import generate_image, write_dataset_directory

STRONG_OVERRIDES = [*SYNTHETIC, "recipe=strong", "backbone=tiny_dinov2", "size=84", SMALL_DECODER]
SHORT_OVERRIDES = [*STRONG_OVERRIDES, "test=false", "epochs=2"]


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("strong") / "run"
    run_training(run_directory, *SHORT_OVERRIDES)
    return run_directory


def test_strong_recipe_learns_from_crops_and_scores_whole_images():
    overrides = ["task=shadow", "loss=bce_iou_mae", "data.train_scenes=64", "epochs=4", "lr=5e-3"]
    scores = run_training("run", *STRONG_OVERRIDES, *overrides)["scores"]
    assert scores["synthetic"]["standard"]["ber"] < 25  # A constant prediction scores 50.
    run_command("evaluate", "model=run", "output=evaluation")
    assert read_json("evaluation/result.json")["scores"] == scores
    assert lowlevel_seg.load("run").predict(generate_image(size=(96, 64))).shape == (64, 96)


def test_crop_and_jitter_are_identical_with_data_on_device(reference_run):
    run_training("run", *SHORT_OVERRIDES, "data_on_device=true")
    assert_same_model("run", reference_run)


@pytest.mark.parametrize("override", ["crop=1", "jitter=0"])
def test_disabling_augmentation_changes_weights(override, reference_run):
    run_training("run", *SHORT_OVERRIDES, override)
    weights = load_file("run/model.safetensors")["decoder.classify.weight"]
    reference_weights = load_file(reference_run / "model.safetensors")["decoder.classify.weight"]
    assert not torch.equal(weights, reference_weights)


@pytest.mark.parametrize("overrides", ["backbone=tiny_mit tuner=evpv2", "backbone=tiny_sam", "backbone=tiny_vit"])
def test_model_trained_on_minimum_crop_scores_whole_images(overrides):
    write_dataset_directory("dataset/train", 8)
    write_dataset_directory("dataset/test", 1)
    data_overrides = ["task=forgery", "data=folder", "data_root=dataset", "task.metrics=mae"]
    # The last batch holds one 32 px crop.
    result = run_training("run", *data_overrides, *overrides.split(), SMALL_DECODER, "crop=0.5", "batch_size=7")
    probabilities = lowlevel_seg.load("run").predict("dataset/test/images/0.jpg")
    target = np.asarray(Image.open("dataset/test/masks/0.png")) / 255
    expected_mae = np.abs(probabilities - target).mean()
    assert result["scores"]["test"]["standard"]["mae"] == pytest.approx(expected_mae, abs=0.5 / 255)


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        ([*SYNTHETIC, "jitter=30"], ["jitter=30", "1"]),
        ([*SYNTHETIC, "crop=224"], ["crop=224", "1"]),
        ([*SYNTHETIC, "crop=0.1"], ["crop=0.1", "size=64", "32"]),
        ([*SYNTHETIC, "recipe=strong", "r=4"], ["r=4", "evp"]),
    ],
)
def test_train_rejects_invalid_recipe_arguments(arguments, expected_fragments):
    assert_contains(get_error_message("train", *TINY, *arguments), *expected_fragments)
