"""Components from outside the package, through the commands."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import lowlevel_seg
from lowlevel_seg.sweeps.finished_jobs import JobRecords
from tests.support.commands import (
    SMALL_DECODER,
    SYNTHETIC,
    TINY,
    TINY_WITHOUT_BACKBONE,
    assert_contains,
    get_error_message,
    read_csv_rows,
    read_json,
    run_command,
    run_subprocess,
    run_training,
)
from tests.support.images import generate_image, save_image
from tests.support.plugins import write_module

pytestmark = pytest.mark.usefixtures("my_method")

ALL_COMPONENTS = [
    "tuner=my_method.MyTuner",
    "decoder=my_method.MyDecoder",
    "backbone._target_=my_method.MyBackbone",
    "loss=my_method.my_loss",
]


def write_model_with_tuner_target(source_directory, target):
    source_path = source_directory / "model.safetensors"
    with safe_open(source_path, "pt") as file:
        header = file.metadata()
    metadata = json.loads(header["lowlevel_seg"])
    metadata["blueprint"]["tuner"] = {"_target_": target}
    metadata["blueprint"]["backbone"]["weights"] = str(source_directory.parent / "mit.pth")
    metadata["fingerprint"] = None
    save_file(load_file(source_path), "untrusted.safetensors", header | {"lowlevel_seg": json.dumps(metadata)})
    return "untrusted.safetensors"


def test_outside_components_train_evaluate_predict_and_fine_tune():
    result = run_training("run", *SYNTHETIC, *ALL_COMPONENTS, "+tuner.rank=3")
    assert 100 < float(read_csv_rows("run/log.csv")[0]["loss"]) < 101
    assert load_file("run/model.safetensors")["tuner.editors.0.0.layers.0.weight"].shape[0] == 3

    del sys.modules["my_method"]
    assert_contains(get_error_message("evaluate", "model=run"), "plugins=[my_method]")
    assert "my_method" not in sys.modules
    run_command("evaluate", "model=run", "plugins=[my_method]", "output=evaluation")
    assert read_json("evaluation/result.json")["scores"]["synthetic"]["paper"] == pytest.approx(
        result["scores"]["synthetic"]["paper"]
    )

    save_image(generate_image(), "image.png")
    run_command("predict", "model=run", "plugins=my_method", "input=image.png", "output=predictions")
    expected = lowlevel_seg.load("run", plugins=[sys.modules["my_method"]]).predict("image.png")
    np.testing.assert_array_equal(Image.open("predictions/image.png"), np.rint(expected * 255))
    with pytest.raises(lowlevel_seg.InputError, match="plugins"):  # The permission ended with that call.
        lowlevel_seg.load("run")

    fine_tuning = [*SYNTHETIC, *TINY_WITHOUT_BACKBONE, "init=run", "run_dir=tuned"]
    assert_contains(get_error_message("train", *fine_tuning), "plugins=[my_method]")
    run_command("train", *fine_tuning, "plugins=[my_method]")
    assert load_file("tuned/model.safetensors").keys() == load_file("run/model.safetensors").keys()


def test_config_directory_selects_outside_tuner():
    Path("my_conf/tuner").mkdir(parents=True)
    Path("my_conf/tuner/mine.yaml").write_text("_target_: my_method.MyTuner\nrank: 2\n")
    model_overrides = ["backbone=mit_b0", "backbone.weights=random", SMALL_DECODER, "tuner=mine"]
    run_command("train", "--config-dir=my_conf", *SYNTHETIC, *TINY_WITHOUT_BACKBONE, *model_overrides, "test=false")
    (result_path,) = Path("outputs").glob("defocus-mit_b0-mine-*/result.json")
    expected_count = 2 * sum(2 * 2 * width + 2 + width for width in (32, 64, 160, 256))
    assert read_json(result_path)["parameters"]["tuner"] == expected_count


def test_edited_tuner_makes_new_run():
    arguments = [*TINY, *SYNTHETIC, SMALL_DECODER, "tuner=my_method.MyTuner", "test=false"]
    source = Path("my_method.py").read_text()
    run_counts = []
    for edited_source in (source, source, source.replace("nn.GELU()", "nn.ReLU()")):
        write_module("my_method", edited_source)
        run_command("train", *arguments)
        run_counts.append(len(list(Path("outputs").glob("defocus-tiny_mit-MyTuner-*"))))
    assert run_counts == [1, 1, 2]


@pytest.mark.parametrize(
    "target",
    ["os.system", "side_effect.Tuner", "side_effect", "my_method.nn.Linear", "my_method_2.Tuner", "lowlevel_seg.load"],
)
def test_model_file_imports_no_module_that_is_not_allowed(target, model):
    for name in ("side_effect", "my_method_2"):
        write_module(name, "open('imported', 'w')")
    model_path = write_model_with_tuner_target(model, target)
    assert target in get_error_message("evaluate", f"model={model_path}", "plugins=[my_method]")
    assert not Path("imported").exists()


def test_allowed_package_does_not_import_other_submodules(model):
    Path("my_package").mkdir()
    write_module("my_package/__init__", "")
    write_module("my_package/cleanup", "open('imported', 'w')")
    model_path = write_model_with_tuner_target(model, "my_package.cleanup.Tuner")
    assert "plugins=[my_package.cleanup]" in get_error_message("evaluate", f"model={model_path}", "plugins=my_package")
    assert not Path("imported").exists()


def test_allowed_module_provides_only_components(model):
    model_path = write_model_with_tuner_target(model, "os.system")
    assert_contains(get_error_message("evaluate", f"model={model_path}", "plugins=os"), "os.system", "Tuner")


def test_entry_point_allows_module():
    run_training("run", *SYNTHETIC, SMALL_DECODER, "tuner=my_method.MyTuner", "test=false")
    Path("my_method-1.0.dist-info").mkdir()
    Path("my_method-1.0.dist-info/METADATA").write_text("Name: my_method\nVersion: 1.0\n")
    Path("my_method-1.0.dist-info/entry_points.txt").write_text("[lowlevel_seg.plugins]\nmine = my_method\n")
    assert type(lowlevel_seg.load("run").engine.segmenter.tuner).__name__ == "MyTuner"


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        (["tuner=absent_module.MyTuner"], ["absent_module", "PYTHONPATH"]),
        (["tuner=my_method.Absent"], ["my_method", "Absent"]),
        (["tuner=my_method.MyDecoder"], ["my_method.MyDecoder", "Tuner"]),
        (["tuner=my_method.MyTuner", "+tuner.rnak=2"], ["my_method.MyTuner", "rnak"]),
        (["loss=my_method.MyTuner"], ["loss=my_method.MyTuner", "function"]),
        (["plugins=[my_method.py]"], ["plugins", "my_method.py"]),
    ],
)
def test_train_rejects_invalid_component(arguments, expected_fragments):
    assert_contains(get_error_message("train", *TINY, *SYNTHETIC, *arguments), *expected_fragments)


@pytest.mark.slow
def test_outside_components_train_on_two_processes():
    arguments = [*TINY, *SYNTHETIC, "tuner=my_method.MyTuner", "loss=my_method.my_loss", "trainer.devices=2"]
    process = run_subprocess("train", *arguments, "+trainer.strategy=ddp", "run_dir=run")
    assert process.returncode == 0, process.stderr
    assert read_json("run/result.json")["processes"] == 2
    assert 100 < float(read_csv_rows("run/log.csv")[0]["loss"]) < 101


def test_sweep_records_job_with_external_tuner_but_never_skips_it():
    records = JobRecords(Path(), None)
    for tuner, is_kept in (("evp", True), ("my_method.MyTuner", False)):
        overrides = [*SYNTHETIC, f"tuner={tuner}"]
        record_path = records.prepare_record_path(overrides)
        record_path.write_text("{}")
        assert records.prepare_record_path(overrides) == record_path
        assert record_path.exists() == is_kept
