"""Departure records: their values, their text and the test sets that they affect."""

import pytest
from hydra import initialize_config_dir
from omegaconf import OmegaConf

from lowlevel_seg.config.compose import compose_train_config
from lowlevel_seg.config.presets import CONFIG_DIRECTORY, load_preset
from lowlevel_seg.config.schema import TrainConfig
from lowlevel_seg.data.departures import DataDeparture
from lowlevel_seg.published.departures import (
    ConfigDeparture,
    filter_departures_by_dataset,
    list_config_departures,
    list_refinement_departures,
)
from tests.support.configs import compose_raw_train_config


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("seed=3 r=16 workers=2", []),
        ("epochs=3", [("epochs", "3")]),
        ("size=224 lr=1e-3", [("size", "224"), ("lr", "0.001")]),
        ("backbone=mit_b2", [("backbone", "nvidia/mit-b2")]),
        ("backbone.weights=random", [("backbone.weights", "random")]),
        ("backbone.weights=/weights/mit_b4.pth", []),
        ("backbone.hub=someone/else", [("backbone", "someone/else")]),
        (
            "speed=fast trainer.precision=bf16-mixed trainer.devices=[1] data.train=[cuhk]",
            [("trainer.precision", "bf16-mixed")],
        ),
        ("decoder=light", [("decoder", "LightDecoder (width 64)")]),
        ("data=synthetic", [("data", "synthetic")]),
        ("data.train=[cuhk,dut]", [("data.train", "[cuhk,dut]")]),
        ("val_fraction=0.1 flip=false", [("val_fraction", "0.1"), ("flip", "false")]),
        (
            "trainer.devices=2 trainer.limit_train_batches=5",
            [("trainer.devices", "2"), ("trainer.limit_train_batches", "5")],
        ),
        ("optimizer.weight_decay=0.1", [("optimizer.weight_decay", "0.1")]),
        ("init=other", [("init", "other")]),
        ("task.name=cracks epochs=3", [("task", "cracks")]),
    ],
)
def test_list_config_departures_returns_changed_keys(overrides, expected):
    values = OmegaConf.to_container(
        compose_raw_train_config(*overrides.split(), "label=x", "overrides=[]"), resolve=True
    )
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        actual = list_config_departures(TrainConfig.model_validate(values))
    assert actual == [ConfigDeparture(key, value) for key, value in expected]


@pytest.mark.parametrize("overrides", [["task=binary"], ["task=multiclass", "task.classes.names=3"]])
def test_list_config_departures_is_empty_for_task_without_paper(overrides):
    assert list_config_departures(compose_train_config([*overrides, "epochs=3", "init=other"])) == []


def test_config_departure_formats_as_override():
    assert str(ConfigDeparture("data.train", "[cuhk,dut]")) == "data.train=[cuhk,dut]"


def test_list_refinement_departures_ignores_weights_and_seed():
    config = {**load_preset("refine", "sam_paper"), "weights": "other.pth", "seed": 7}
    assert list_refinement_departures(config) == []
    key = next(key for key in config if key not in ("weights", "seed"))
    assert list_refinement_departures(config | {key: -1}) == [ConfigDeparture(f"refine.{key}", "-1")]


def test_filter_departures_by_dataset_removes_only_other_test_sets():
    training = DataDeparture("cuhk", "train", "left out 1 copies of dut (test)")
    same_test_set = DataDeparture("my set", "test", "2 pairs")
    other_test_set = DataDeparture("dut", "test", "not found")
    actual = filter_departures_by_dataset("my set", [training, same_test_set, other_test_set])
    assert actual == [training, same_test_set]
