"""`evaluate` and `train init=` restore the weights, config and data split that a model file stores."""

from pathlib import Path

import pytest
import yaml

from lowlevel_seg.metrics.functional.definitions import build_metric_definitions
from lowlevel_seg.storage.model_file import load_model
from tests.support.commands import SYNTHETIC, get_error_message, read_csv_rows, read_json, run_command, run_training
from tests.support.images import write_dataset_directory

INIT_OVERRIDES = ["size=64", "epochs=1", "logger=none", "trainer.accelerator=cpu", "lr=1e-5", "run_dir=tuned"]
# An AdamW step changes a weight by about `lr`, and these runs take two steps.
MAX_WEIGHT_CHANGE = 1e-4


def measure_weight_changes(initial_directory):
    """Map each weight of the run `tuned` to its largest absolute difference from the initial model."""
    initial_state = load_model(Path(initial_directory))[0].state_dict()
    tuned_state = load_model(Path("tuned"))[0].state_dict()
    weight_keys = [key for key in initial_state if key.endswith("weight")]
    return {key: float((tuned_state[key] - initial_state[key]).abs().max()) for key in weight_keys}


def read_scored_images(directory):
    return {row["image"] for row in read_csv_rows(f"{directory}/per_image.csv")}


def test_evaluate_reproduces_scores_of_training_run(model):
    run_command("evaluate", f"model={model}", "output=scores", "batch_size=7")
    actual = read_json("scores/result.json")["scores"]["synthetic"]
    expected = read_json(model / "result.json")["scores"]["synthetic"]
    for protocol, expected_scores in expected.items():
        assert actual[protocol] == pytest.approx(expected_scores, abs=1e-2)


def test_evaluate_rejects_run_directory_as_output(model):
    assert f"output={model}" in get_error_message("evaluate", f"model={model}", f"output={model}")


def test_evaluate_names_missing_test_set_of_stored_task(model):
    assert "istd" in get_error_message("evaluate", f"model={model}", "data_root=data")


def test_evaluate_matches_score_on_saved_predictions(model):
    write_dataset_directory("dataset", 9)
    metric_names = [name for name in build_metric_definitions("standard") if name != "auc"]
    metrics = f"metrics=[{','.join(metric_names)}]"
    run_command("evaluate", f"model={model}", "data=folder", "data_root=dataset", "output=evaluated", metrics)
    run_command("predict", f"model={model}", "input=dataset/images", "output=predictions")
    run_command("score", "task=shadow", "predictions=predictions", "masks=dataset/masks", "output=scored.json", metrics)
    actual = read_json("scored.json")["scores"]["masks"]["standard"]
    expected = read_json("evaluated/result.json")["scores"]["test"]["standard"]
    assert actual == pytest.approx(expected, abs=1e-4)


def test_init_continues_from_saved_model(model):
    run_command("train", *SYNTHETIC, *INIT_OVERRIDES, "task=shadow", f"init={model}", "split_seed=1")
    for key, change in measure_weight_changes(model).items():
        if key.startswith("backbone."):
            assert change == 0, key
        else:
            assert 0 < change < MAX_WEIGHT_CHANGE, key
    assert read_json("tuned/result.json")["scores"]["synthetic"]["standard"]["ber"] < 15  # untrained: 50
    assert yaml.safe_load(Path("tuned/config.yaml").read_text())["decoder"]["width"] == 16

    _, metadata = load_model(Path("tuned"))
    assert len(metadata.trained_on) == 64 + 8
    assert metadata.blueprint.backbone.weights == str(model.parent / "mit.pth")
    assert model.parent.name.encode() not in Path("tuned/model.safetensors").read_bytes()


@pytest.mark.parametrize(("tuner", "expected_terms"), [("lora", ["init", "tuner"]), ("full", ["EVP", "tuner"])])
def test_init_rejects_tuner_for_model_with_tuner_layers(model, tuner, expected_terms):
    message = get_error_message("train", *SYNTHETIC, *INIT_OVERRIDES, f"init={model}", f"tuner={tuner}")
    for expected in expected_terms:
        assert expected in message


def test_init_unfreezes_backbone_of_decoder_only_model(model):
    run_training("frozen", *SYNTHETIC, "tuner=decoder", "decoder.width=8", f"backbone.weights={model.parent}/mit.pth")
    run_command("train", *SYNTHETIC, *INIT_OVERRIDES, "init=frozen", "tuner=full")
    changes = measure_weight_changes("frozen")
    for prefix in ("backbone.", "decoder."):
        max_change = max(change for key, change in changes.items() if key.startswith(prefix))
        assert 0 < max_change < MAX_WEIGHT_CHANGE


def test_init_excludes_training_images_from_test_set():
    write_dataset_directory("dataset", 10)
    data_overrides = ["task=forgery", "data=folder", "data_root=dataset", "data.test_fraction=0.5"]
    run_training("initial", *data_overrides, "decoder.width=8")
    run_command("train", *data_overrides, *INIT_OVERRIDES, "init=initial", "split_seed=1")
    assert set() < read_scored_images("tuned") < read_scored_images("initial")
