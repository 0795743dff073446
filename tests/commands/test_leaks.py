"""No copy of a training image is scored as a test image."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from safetensors import safe_open

from lowlevel_seg.storage.model_file import load_model, save_model
from tests.support.commands import (
    SMALL_DECODER,
    TINY_WITHOUT_BACKBONE,
    assert_contains,
    get_error_message,
    read_json,
    read_scored_names,
    run_command,
    run_training,
)
from tests.support.format_1 import copy_format_1_files
from tests.support.images import generate_image, generate_mask, save_image, write_cuhk, write_dataset_directory

DIRECTORY_DATA = ["task=forgery", "data=folder", "data_root=dataset"]
TRAIN_OVERRIDES = [*DIRECTORY_DATA, SMALL_DECODER]
UNKNOWN_IMAGES_DEPARTURE = (
    "test (test): may include training images, since the model does not record all of them by content"
)


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    """Holds `dataset`, with 20 images, and `run`, which trained on 8, validated on 2 and tested on 10."""
    directory = tmp_path_factory.mktemp("leaks")
    with contextlib.chdir(directory):
        write_dataset_directory("dataset", 20)
        run_training("run", *TRAIN_OVERRIDES, "data.test_fraction=0.5", "val_fraction=0.2")
    return directory


def read_test_names(output_directory):
    return set(read_scored_names(output_directory))


def count_source_images(run_directory, dataset="test"):
    """Count the distinct sources of the scored images, whose names start with their source's one-digit index."""
    return len({name[0] for name in read_scored_names(run_directory, dataset)})


def transform_dataset(source, destination, transform=Image.Image.copy, **save_kwargs):
    for path in Path(source, "images").iterdir():
        save_image(transform(Image.open(path)), Path(destination, "images", path.name), **save_kwargs)
    for path in Path(source, "masks").iterdir():
        save_image(transform(Image.open(path)), Path(destination, "masks", path.name))


def evaluate_model(model, data_root, *arguments):
    run_command("evaluate", f"model={model}", f"data_root={data_root}", "output=evaluation", *arguments)
    return read_json("evaluation/result.json")


def fine_tune_model(model, *arguments):
    run_command("train", *TINY_WITHOUT_BACKBONE, *arguments, f"init={model}", "run_dir=tuned")
    return read_json("tuned/result.json")


@pytest.mark.parametrize(
    ("transform", "save_kwargs"),
    [
        pytest.param(Image.Image.copy, {"comment": "checked"}, id="commented"),
        pytest.param(Image.Image.copy, {"quality": 40}, id="recompressed"),
        pytest.param(lambda image: image.resize((240, 160)), {}, id="resized"),
        pytest.param(lambda image: image.transpose(Image.Transpose.ROTATE_90), {}, id="rotated"),
    ],
)
def test_evaluate_recognizes_training_images_by_content(transform, save_kwargs, trained_directory):
    transform_dataset(trained_directory / "dataset", "copies", transform, **save_kwargs)
    result = evaluate_model(trained_directory / "run", "copies")
    assert read_test_names("evaluation") == read_test_names(trained_directory / "run")
    assert result["departures"] == ["test (test): left out 10 copies of images that the model learned from"]


def test_evaluate_recognizes_reannotated_training_images_before_applying_limit(trained_directory):
    transform_dataset(trained_directory / "dataset", "copies", lambda image: image.resize((240, 160)))
    for path in Path("copies/masks").iterdir():
        save_image(Image.open(path).filter(ImageFilter.MaxFilter(21)), path)
    evaluate_model(trained_directory / "run", "copies")
    assert read_test_names("evaluation") == read_test_names(trained_directory / "run")
    assert evaluate_model(trained_directory / "run", "copies", "limit=3")["images"] == {"test": {"test": 3}}


@pytest.mark.parametrize("task", ["forgery", "shadow"])
def test_init_recognizes_training_images_by_content(task, trained_directory):
    transform_dataset(trained_directory / "dataset", "resaved", quality=50)
    if task == "shadow":  # Another task's masks mark other regions.
        for path in Path("resaved/masks").iterdir():
            save_image(generate_mask(shift=40), path)
    overrides = [f"task={task}", "data=folder", "data_root=resaved", "data.test_fraction=0.5", "split_seed=1"]
    fine_tune_model(trained_directory / "run", *overrides)
    assert set() < read_test_names("tuned") < read_test_names(trained_directory / "run")
    transform_dataset("resaved", "resaved_twice", quality=90)
    evaluate_model("tuned", "resaved_twice")
    assert read_test_names("evaluation") == read_test_names("tuned")


def test_model_without_signatures_records_unknown_images_departure():
    copy_format_1_files()
    assert UNKNOWN_IMAGES_DEPARTURE not in evaluate_model("runs/binary_finished", "binary_data")["departures"]
    transform_dataset("binary_data", "resaved", quality=70)
    assert evaluate_model("runs/binary_finished", "resaved")["departures"] == [UNKNOWN_IMAGES_DEPARTURE]

    segmenter, metadata = load_model(Path("runs/binary_finished"))
    metadata = metadata.model_copy(update={"trained_on": [], "selected_on": []})
    save_model(Path("converted.safetensors"), segmenter, metadata)
    assert evaluate_model("converted.safetensors", "binary_data")["departures"] == [UNKNOWN_IMAGES_DEPARTURE]

    write_dataset_directory("dataset", 5)
    assert fine_tune_model("converted.safetensors", *DIRECTORY_DATA)["departures"] == [UNKNOWN_IMAGES_DEPARTURE]
    assert UNKNOWN_IMAGES_DEPARTURE in evaluate_model("tuned", "dataset")["departures"]


def test_published_test_set_keeps_its_near_duplicates():
    write_cuhk("data")
    save_image(Image.open("data/CUHK/image/out_of_focus0001.jpg"), "data/CUHK/image/out_of_focus0037.jpg", quality=90)
    assert run_training("run", "task=defocus", SMALL_DECODER)["images"] == {"train": {"cuhk": 2}, "test": {"cuhk": 2}}
    assert evaluate_model("run", "data")["images"]["test"] == {"cuhk": 2}


def test_holdout_groups_resaved_duplicates():
    write_dataset_directory("dataset", 8)
    for index in range(8):
        resized_image = Image.open(f"dataset/images/{index}.jpg").resize((192, 128))
        save_image(resized_image, f"dataset/images/{index} copy.jpg", quality=80)
        shutil.copy(f"dataset/masks/{index}.png", f"dataset/masks/{index} copy.png")
    assert run_training("run", *TRAIN_OVERRIDES)["images"] == {"train": {"train": 12}, "test": {"test": 4}}
    assert count_source_images("run") == 2
    evaluate_model("run", "dataset")
    assert read_test_names("evaluation") == read_test_names("run")


def test_holdout_groups_flips_and_rotations():
    for index in range(10):
        image = generate_image(index)
        mask = generate_mask(shift=index)
        save_image(image, f"dataset/images/{index}.jpg")
        save_image(mask, f"dataset/masks/{index}.png")
        for method in Image.Transpose:
            save_image(image.transpose(method), f"dataset/images/{index}-{method}.jpg")
            save_image(mask.transpose(method), f"dataset/masks/{index}-{method}.png")
    result = run_training("run", *TRAIN_OVERRIDES, "val_fraction=0.25", "batch_size=24")
    assert result["images"] == {"train": {"train": 48}, "val": {"validation": 16}, "test": {"test": 16}}
    assert result["departures"] == []
    assert count_source_images("run", "validation") == 2
    assert count_source_images("run", "test") == 2


def test_holdout_groups_roboflow_versions():
    for index in range(10):
        for version in range(3):
            name = f"{index}_jpg.rf.{version:032x}"
            box = (10 * version, 0, 10 * version + 64, 64)
            save_image(generate_image(index).crop(box), f"dataset/images/{name}.jpg")
            save_image(generate_mask().crop(box), f"dataset/masks/{name}_mask.png")
    result = run_training("run", *TRAIN_OVERRIDES, "batch_size=24")
    assert result["images"] == {"train": {"train": 24}, "test": {"test": 6}}
    assert count_source_images("run") == 2


def test_holdout_leaves_large_group_of_duplicates_in_training():
    write_dataset_directory("dataset", 6)
    for index in range(9):
        shutil.copy("dataset/images/0.jpg", f"dataset/images/0 copy {index}.jpg")
        shutil.copy("dataset/masks/0.png", f"dataset/masks/0 copy {index}.png")
    for seed in range(4):
        run_command("check", *DIRECTORY_DATA, f"split_seed={seed}", "output=check")
        assert read_json("check/check.json")["sets"]["test (test)"]["pairs"] == 3
    for index in range(1, 6):
        Path(f"dataset/images/{index}.jpg").unlink()
    assert_contains(get_error_message("check", *DIRECTORY_DATA), "test split", str(Path("dataset").absolute()), " 10")


def test_fixed_camera_images_with_different_masks_are_not_duplicates():
    for index in range(20):
        left = 20 + 12 * (index % 5)
        top = 20 + 12 * (index // 5)
        image = generate_image(0, (384, 256))
        mask = Image.new("L", (384, 256))
        for target in (image, mask):
            ImageDraw.Draw(target).rectangle((left, top, left + 4, top + 4), "white")
        save_image(image, f"dataset/images/{index}.jpg")
        save_image(mask, f"dataset/masks/{index}.png")
    result = run_training("run", *TRAIN_OVERRIDES, "size=128", "batch_size=16")
    assert result["images"] == {"train": {"train": 16}, "test": {"test": 4}}
    assert result["departures"] == []
    transform_dataset("dataset", "resaved", quality=60)
    evaluate_model("run", "resaved")
    assert read_test_names("evaluation") == read_test_names("run")


def test_fixed_camera_images_with_empty_masks_are_not_duplicates():
    rng = np.random.default_rng(0)
    background = np.asarray(generate_image())
    for root, first_shift in (("dataset", 0), ("later", 45)):
        for index in range(30):
            noise = rng.integers(3, size=background.shape, dtype=np.uint8)
            mask = generate_mask(shift=first_shift + 3 * index) if index < 10 else Image.new("L", (96, 64))
            save_image(Image.fromarray(background + noise), f"{root}/images/{index}.png")
            save_image(mask, f"{root}/masks/{index}.png")
    result = run_training("run", *TRAIN_OVERRIDES, "batch_size=24")
    assert result["images"] == {"train": {"train": 24}, "test": {"test": 6}}
    assert result["departures"] == []
    assert any(int(name) >= 10 for name in read_test_names("run"))
    assert evaluate_model("run", "later")["images"] == {"test": {"test": 30}}
    tuned_result = fine_tune_model("run", "task=shadow", "data=folder", "data_root=later", "batch_size=24")
    assert tuned_result["images"] == result["images"]


def test_train_excludes_mirrored_duplicate_of_test_image_from_split_directory():
    write_dataset_directory("dataset/train", 4)
    write_dataset_directory("dataset/test", 2)
    for kind, suffix in (("images", "jpg"), ("masks", "png")):
        mirrored = Image.open(f"dataset/test/{kind}/0.{suffix}").transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        save_image(mirrored, f"dataset/train/{kind}/mirrored.{suffix}")
    result = run_training("run", *TRAIN_OVERRIDES)
    assert result["departures"] == ["train (train): left out 1 look-alikes of held-out photos"]


def test_model_file_stores_under_300_bytes_per_image(trained_directory):
    def get_metadata_length(run_directory):
        with safe_open(f"{run_directory}/model.safetensors", "pt") as file:
            return len(file.metadata()["lowlevel_seg"])

    write_dataset_directory("dataset", 60)
    run_training("run", *TRAIN_OVERRIDES, "data.test_fraction=0.5", "val_fraction=0.2", "batch_size=24", "test=false")
    added_image_count = 30 - 10
    added_byte_count = get_metadata_length("run") - get_metadata_length(trained_directory / "run")
    assert 200 < added_byte_count / added_image_count < 300
