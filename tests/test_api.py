"""`train_model` and `evaluate_model` against the commands."""

import importlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightning import Callback
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint

import lowlevel_seg
from lowlevel_seg.config.compose import compose_config
from lowlevel_seg.config.keywords import convert_keywords
from lowlevel_seg.models import LoRA
from lowlevel_seg.storage.run_directory import RunDirectory
from tests.support.commands import SMALL_DECODER, SYNTHETIC, TINY, read_json, run_command
from tests.support.configs import TINY_CONFIG_DIRECTORY

KEYWORDS = {
    "config_dir": TINY_CONFIG_DIRECTORY,
    "task": "defocus",
    "backbone": "tiny_mit",
    "data": "synthetic",
    "data.train_scenes": 8,
    "data.test_scenes": 5,
    "decoder.width": 8,
    "size": 64,
    "epochs": 1,
    "logger": "none",
    "trainer": {"accelerator": "cpu"},
}


class BatchCounter(Callback):
    def __init__(self):
        self.batch_count = 0

    def on_train_batch_end(self, *_):
        self.batch_count += 1


def test_train_model_makes_same_run_as_command_and_works_repeatedly():
    first = lowlevel_seg.train_model(**KEYWORDS)
    run_command("train", *TINY, *SYNTHETIC, SMALL_DECODER, "name=renamed")
    assert RunDirectory(first.run_directory).read_config().name == "renamed"
    assert list(Path("outputs").iterdir()) == [first.run_directory]
    assert first.scores == read_json(first.run_directory / "result.json")["scores"]
    assert first.model_path == first.run_directory / "model.safetensors"

    second = lowlevel_seg.train_model(**KEYWORDS, seed=1, run_dir=Path("my runs/é (1)"))
    assert second.run_directory == Path("my runs/é (1)")
    assert second.scores != first.scores
    evaluation = lowlevel_seg.evaluate_model(second, metrics=["mae"])
    expected_mae = second.scores["synthetic"]["paper"]["mae"]
    assert evaluation.scores["synthetic"]["paper"] == pytest.approx({"mae": expected_mae})


@pytest.mark.usefixtures("my_method")
def test_train_model_takes_classes_functions_and_callbacks():
    module = importlib.import_module("my_method")
    counter = BatchCounter()
    keywords = {**KEYWORDS, "tuner": module.MyTuner, "tuner.rank": 2, "loss": module.my_loss}
    run = lowlevel_seg.train_model(**keywords, callbacks=[counter])
    assert counter.batch_count == 2
    with pytest.raises(lowlevel_seg.InputError, match=r"plugins=\[my_method\]"):
        lowlevel_seg.evaluate_model(run.model_path)
    actual = lowlevel_seg.evaluate_model(run).scores
    assert actual["synthetic"]["paper"] == pytest.approx(run.scores["synthetic"]["paper"])


def test_keywords_name_built_in_class_as_model_files_do():
    assert convert_keywords({"tuner": LoRA}) == ["tuner=lowlevel_seg.models.LoRA"]


@settings(max_examples=15)
@given(st.text(st.sampled_from("ab1 é=,'\"()[]{}$\\:#"), min_size=1, max_size=8) | st.sampled_from(["null", "${r}"]))
def test_keywords_preserve_text(text):
    config = compose_config("train", convert_keywords({"task": "shadow", "name": text, "backbone.weights": text}))
    assert (config.name, config.backbone.weights) == (text, text)


@pytest.mark.parametrize(
    ("keywords", "expected_pattern"),
    [
        ({"epoch": 3}, "epochs"),
        ({"trainer.max_epoch": 3}, "max_epoch"),
        ({"lr": -1}, "lr=-1"),
        ({"tuner": object()}, "tuner has type object"),
        ({"loss": lambda logits, target: 0}, "top level"),
        ({"callbacks": [BatchCounter]}, "Callback instance"),
        ({"callbacks": [ModelCheckpoint()]}, "dirpath"),
        ({"callbacks": [LearningRateMonitor()]}, "LearningRateMonitor"),
        ({"loss": "torch.sub"}, "scalar"),
        ({"trainer": {"accelerator": "cpu", "devices": 2, "strategy": "ddp_fork"}}, "notebook"),
    ],
)
def test_train_model_raises_input_error(keywords, expected_pattern):
    with pytest.raises(lowlevel_seg.InputError, match=expected_pattern):
        lowlevel_seg.train_model(**KEYWORDS | keywords)
