"""`task=binary` and `task=multiclass`."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lowlevel_seg.config.compose import compose_config
from tests.support.commands import read_json, run_command, run_training
from tests.support.images import write_dataset_directory, write_multiclass_pair


@pytest.mark.parametrize("overrides", [["task=binary"], ["task=multiclass", "task.classes.names=3"]])
def test_custom_task_defaults_to_open_backbone_with_lora_on_a_directory(overrides):
    config = compose_config("train", overrides)
    assert "dinov2" in config.backbone.architecture
    assert config.tuner["_target_"].endswith("LoRA")
    assert (config.semi, config.data.kind) == (None, "folder")
    assert compose_config("check", overrides).data.kind == "folder"


def test_strong_recipe_keeps_u2pl_for_rain():
    config = compose_config("train", ["task=rain", "recipe=strong"])
    assert "dinov2" in config.backbone.architecture
    assert config.semi == compose_config("train", ["task=rain"]).semi


def test_binary_task_trains_on_directory():
    write_dataset_directory("my_data", 5)
    result = run_training("run", "task=binary", "data_root=my_data", "decoder.width=8")
    assert result["images"] == {"train": {"train": 4}, "test": {"test": 1}}
    assert list(result["scores"]["test"]["standard"]) == ["iou", "f1", "mae", "auc"]


def test_multiclass_task_trains_with_crop_and_jitter():
    for index in range(5):
        write_multiclass_pair(f"my_data/images/{index}.png", f"my_data/masks/{index}.png")
    result = run_training("run", "task=multiclass", "data_root=my_data", "task.classes.names=[a,b,c]", "decoder=light")
    assert list(result["scores"]["test"]["standard"]) == ["miou", "iou/a", "iou/b", "iou/c"]


@pytest.mark.slow
def test_multiclass_defaults_learn_three_camvid_classes_from_40_images(shared):
    class_ids = np.full(256, 2, np.uint8)
    class_ids[[0, 3, 11]] = [0, 1, 255]  # CamVid's sky, road and void
    for split, image_count in (("train", 40), ("test", 20)):
        image_paths = sorted((shared / "data/CamVid" / split).iterdir())
        for path in image_paths[:: len(image_paths) // image_count][:image_count]:
            for subdirectory in ("images", "masks"):
                Path("camvid", split, subdirectory).mkdir(parents=True, exist_ok=True)
            Path("camvid", split, "images", path.name).symlink_to(path)
            mask = np.asarray(Image.open(shared / f"data/CamVid/{split}annot/{path.stem}.png"))
            Image.fromarray(class_ids[mask]).save(f"camvid/{split}/masks/{path.stem}.png")
    run_command("train", "task=multiclass", "data_root=camvid", "task.classes.names=[sky,road,other]", "run_dir=run")
    scores = read_json("run/result.json")["scores"]["test"]["standard"]
    assert min(scores.values()) > 0.75, scores
