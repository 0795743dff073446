"""Models given as a hub id, from a mock on loopback."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import lowlevel_seg
from lowlevel_seg.storage.hub import HubModel, format_model_location, parse_hub_model
from tests.support.commands import TINY_WITHOUT_BACKBONE, assert_contains, get_error_message, read_json, run_command
from tests.support.format_1 import FIXTURE_DIRECTORY
from tests.support.hub import start_mock_hub

IMAGE_PATH = FIXTURE_DIRECTORY / "binary_data/images/00.jpg"
BINARY_RUN = FIXTURE_DIRECTORY / "runs/binary_finished"
MULTICLASS_RUN = FIXTURE_DIRECTORY / "runs/u2pl_finished"
BACKBONE_PATH = FIXTURE_DIRECTORY / "backbone.safetensors"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub with the binary model and its backbone file at `owner/shadows`."""
    run_command("export", f"model={BINARY_RUN}", f"backbone.weights={BACKBONE_PATH}", "format=hub", "output=exported")
    shutil.copy(BACKBONE_PATH, "exported")
    with start_mock_hub(monkeypatch, tmp_path / "cache") as mock_hub:
        mock_hub.publish_directory("owner/shadows", "exported")
        shutil.rmtree("exported")
        yield mock_hub


def test_load_hub_id_equals_local_model_and_downloads_once(hub, monkeypatch):
    expected = lowlevel_seg.load(BINARY_RUN, str(BACKBONE_PATH)).predict(IMAGE_PATH)
    for is_offline in (False, False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
        np.testing.assert_array_equal(lowlevel_seg.load("owner/shadows").predict(IMAGE_PATH), expected)
    downloaded_names = [path.rpartition("/")[2] for method, path in hub.requests if method == "GET"]
    assert downloaded_names == ["model.safetensors", "backbone.safetensors"]


def test_load_hub_id_selects_revision(hub):
    commit = hub.publish_directory("owner/shadows", MULTICLASS_RUN, "refs/pr/1")
    assert lowlevel_seg.load("owner/shadows").engine.task == "shadow"
    assert lowlevel_seg.load("owner/shadows@refs/pr/1").engine.task == "rain"
    assert lowlevel_seg.load(f"owner/shadows@{commit}").engine.task == "rain"


def test_load_hub_id_follows_updated_branch(hub):
    assert lowlevel_seg.load("owner/shadows").engine.task == "shadow"
    hub.publish_directory("owner/shadows", MULTICLASS_RUN)
    assert lowlevel_seg.load("owner/shadows").engine.task == "rain"


def test_predict_names_hub_models_of_one_task_by_id(hub):
    run_command("predict", "model=[owner/shadows,owner/shadows@main]", f"input={IMAGE_PATH}", "output=predictions")
    expected = np.asarray(Image.open(FIXTURE_DIRECTORY / "binary_predictions/00.png"))
    for name in ("owner--shadows", "owner--shadows@main"):
        np.testing.assert_allclose(np.asarray(Image.open(f"predictions/{name}/00.png")), expected, atol=1)


def test_evaluate_hub_id_scores_the_holdout_of_the_run(hub):
    data_root = FIXTURE_DIRECTORY / "binary_data"
    run_command("evaluate", "model=owner/shadows", f"data_root={data_root}", "output=scores", "trainer.accelerator=cpu")
    expected = read_json(BINARY_RUN / "result.json")["scores"]["test"]["standard"]
    assert read_json("scores/result.json")["scores"]["test"]["standard"] == pytest.approx(expected, abs=0.05)


def test_export_hub_id_writes_card_without_scores(hub):
    run_command("export", "model=owner/shadows", "format=hub", "output=copy")
    assert "No scores" in Path("copy/README.md").read_text()


def test_train_initializes_from_hub_id(hub):
    data_overrides = ["task=shadow", "data=synthetic", "data.train_scenes=4", "test=false"]
    run_command("train", "init=owner/shadows@main", *data_overrides, *TINY_WITHOUT_BACKBONE, "run_dir=run")
    assert read_json("run/result.json")["parameters"] == read_json(BINARY_RUN / "result.json")["parameters"]


def test_load_prefers_local_path_to_hub_id(hub):
    shutil.copytree(MULTICLASS_RUN, "owner/shadows")
    assert lowlevel_seg.load("owner/shadows").engine.task == "rain"
    assert hub.requests == []


@pytest.mark.parametrize("location", ["runs/mine", "runs/mine@2", "outputs/mine", "other/model.safetensors", "a/b/c"])
def test_predict_never_sends_mistyped_local_path_to_hub(hub, location):
    Path("runs").mkdir()
    message = get_error_message("predict", f"model={location}", f"input={IMAGE_PATH}", "output=predictions")
    assert_contains(message, "no model", str(Path(location).absolute()))
    assert hub.requests == []


def test_load_reads_dot_prefix_as_local_path(hub):
    with pytest.raises(lowlevel_seg.InputError, match="no model"):
        lowlevel_seg.load("./owner/shadows")
    assert hub.requests == []


@pytest.mark.parametrize(("status", "expected_remedy"), [(404, "revision"), (401, "HF_TOKEN")])
def test_predict_reports_hub_status_and_local_path(hub, status, expected_remedy):
    hub.missing_status = status
    message = get_error_message("predict", "model=owner/absent@v2", f"input={IMAGE_PATH}", "output=predictions")
    assert_contains(message, "local path owner/absent@v2", f"HTTP {status}", expected_remedy)


def test_load_reports_offline_without_cached_model(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(lowlevel_seg.InputError, match=r"owner/shadows.*Offline"):
        lowlevel_seg.load("owner/shadows")


NAMES = st.text("aZ0_", min_size=1, max_size=4)


@given(NAMES, NAMES, st.none() | NAMES)
def test_parse_hub_model_round_trips_ids_and_rejects_absolute_paths(owner, name, revision):
    expected = HubModel(f"{owner}/{name}", revision)
    location = Path(str(expected))
    assert parse_hub_model(location) == expected
    assert format_model_location(location) == str(expected)
    assert parse_hub_model(location.absolute()) is None
    assert format_model_location(location.absolute()) == str(location.absolute())


def test_commands_read_dot_prefix_as_local_path(hub):
    assert "no model" in get_error_message("predict", "model=./owner/shadows", f"input={IMAGE_PATH}", "output=out")
    assert hub.requests == []


def test_evaluate_records_hub_id(hub):
    run_command("evaluate", "model=owner/shadows@main", "data=synthetic", "limit=1", "output=scores")
    assert read_json("scores/result.json")["model"] == "owner/shadows@main"
