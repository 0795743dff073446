"""No subcommand replaces or deletes a file that it did not write, and each replaces its own results."""

import os
import shutil
from pathlib import Path

import pytest

from lowlevel_seg.cli.main import SUBCOMMANDS
from lowlevel_seg.commands import export
from lowlevel_seg.errors import InputError
from lowlevel_seg.reporting import html_report
from lowlevel_seg.storage import files
from lowlevel_seg.storage.ownership import reserve_outputs
from tests.support.commands import get_error_message, run_command
from tests.support.configs import TINY_CONFIG_DIRECTORY
from tests.support.evp_checkpoints import write_full_checkpoint
from tests.support.format_1 import FIXTURE_DIRECTORY, TRAIN_ARGUMENTS, copy_format_1_files

TINY_BACKBONE = [f"--config-dir={TINY_CONFIG_DIRECTORY}", "backbone=tiny_mit", "size=64"]
MODEL_OVERRIDES = ["model=runs/binary_finished", "backbone.weights=backbone.safetensors"]
SCORE_COMMAND = ["score", "task=shadow", "predictions=binary_predictions", "masks=binary_data/masks", "resamples=100"]
PREDICT_COMMAND = ["predict", "model=binary.onnx", "input=binary_data/images/00.jpg"]
# Each writes only below out/.
COMMANDS = {
    "train": ["train", *TRAIN_ARGUMENTS["binary"], "epochs=1", "logger=offline", "run_dir=out"],
    "evaluate": ["evaluate", *MODEL_OVERRIDES, "data_root=binary_data", "trainer.accelerator=cpu", "output=out"],
    "predict": [
        *PREDICT_COMMAND,
        "output=out/predictions",
        "masks=out/masks",
        "overlays=out/overlays",
        "csv=out/predictions.csv",
    ],
    "score": [*SCORE_COMMAND, "output=out/scores.json"],
    "check": ["check", "task=shadow", "data=folder", "data_root=binary_data", "output=out"],
    "report": ["report", "runs=runs/binary_finished", "output=out"],
    "convert": ["convert", *TINY_BACKBONE, "task=shadow", "source=full.pth", "output=out/model.safetensors"],
    "export": ["export", *MODEL_OVERRIDES, "output=out/model.onnx"],
    "sweep": ["train", "-m", "task=shadow", "r=0", "runs=out"],  # a job that fails immediately, and leaves only its log
}
USER_CONTENT = b"name,label\r\na,1\r\n"


@pytest.fixture(autouse=True)
def _prepare_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_format_1_files()
    write_full_checkpoint("full.pth")
    # Tracing takes seconds, and this is its result for the same model.
    monkeypatch.setattr(export, "export_onnx", lambda _: (FIXTURE_DIRECTORY / "binary.onnx").read_bytes())
    monkeypatch.setattr(html_report, "draw_training_curves", lambda _: b"")  # Plotting takes most of the report's time.


def run_to_completion(subcommand):
    if subcommand == "sweep":
        assert "1 of 1" in get_error_message(*COMMANDS[subcommand])
    else:
        run_command(*COMMANDS[subcommand])


def list_outputs():
    """Return the files below out/, without hidden ones and those in wandb's own run directory."""
    paths = (path for path in Path("out").rglob("*") if path.is_file())
    return sorted(path for path in paths if not any(part.startswith((".", "offline-run-")) for part in path.parts))


def test_commands_cover_every_subcommand():
    assert set(COMMANDS) == {*SUBCOMMANDS, "sweep"} - {"serve"}  # It writes only temporary files.


@pytest.mark.parametrize("subcommand", COMMANDS)
def test_subcommand_replaces_its_outputs_and_keeps_user_files(subcommand):
    run_to_completion(subcommand)
    paths = list_outputs()
    assert paths
    if subcommand == "train":
        Path("out/result.json").unlink()  # a finished run writes nothing
    for path in list_outputs():
        os.utime(path, (0, 0))
    run_to_completion(subcommand)
    assert list_outputs() == paths
    unchanged_names = [path.name for path in paths if path.stat().st_mtime == 0]
    assert unchanged_names == (["last.ckpt", "log.csv"] if subcommand == "train" else [])

    shutil.move("out", "complete")
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_bytes(USER_CONTENT)
        assert path.name in get_error_message(*COMMANDS[subcommand])
        assert path.read_bytes() == USER_CONTENT
        assert list_outputs() == [path]
        shutil.rmtree("out")


@pytest.mark.parametrize(
    ("subcommand", "path"),
    [
        ("evaluate", "out/per_image.csv"),
        ("predict", "out/predictions.csv"),
        ("score", "out/scores.csv"),
        ("check", "out/check.json"),
        ("report", "out/experiments_shadow.md"),
        ("convert", "out/model.safetensors"),
    ],
)
def test_subcommand_keeps_edited_output(subcommand, path):
    run_to_completion(subcommand)
    edited_content = Path(path).read_bytes() + b"\n"
    Path(path).write_bytes(edited_content)
    assert path in get_error_message(*COMMANDS[subcommand])
    assert Path(path).read_bytes() == edited_content


@pytest.mark.parametrize("subcommand", ["train", "evaluate", "score", "check", "report", "convert"])
def test_subcommand_replaces_its_outputs_without_records(subcommand):
    run_to_completion(subcommand)
    paths = list_outputs()
    for directory in list(Path("out").rglob(".lowlevel_seg")):
        shutil.rmtree(directory)
    if subcommand == "train":
        Path("out/result.json").unlink()
    run_to_completion(subcommand)
    assert list_outputs() == paths


@pytest.mark.parametrize(
    ("subcommand", "pattern"),
    [
        ("evaluate", "evaluation/*"),
        ("predict", "predictions.csv"),
        ("score", "scores/*"),
        ("check", "check/*"),
        ("export", "*.onnx"),
    ],
)
def test_reserve_outputs_accepts_format_1_files_only_for_their_subcommand(subcommand, pattern):
    paths = list(Path().glob(pattern))
    reserve_outputs(subcommand, paths)
    for other_subcommand in COMMANDS.keys() - {subcommand}:
        with pytest.raises(InputError, match=rf"\b{other_subcommand}\b"):
            reserve_outputs(other_subcommand, paths)


def test_train_keeps_evaluation_results():
    message = get_error_message("train", *TRAIN_ARGUMENTS["binary"], "run_dir=evaluation")
    assert "evaluation/per_image.csv" in message
    for path in (FIXTURE_DIRECTORY / "evaluation").iterdir():
        assert Path("evaluation", path.name).read_bytes() == path.read_bytes()


def test_train_keeps_user_file_in_interrupted_run():
    path = Path("runs/binary_interrupted/per_image.csv")
    path.write_bytes(USER_CONTENT)
    assert str(path) in get_error_message("train", *TRAIN_ARGUMENTS["binary"], f"run_dir={path.parent}")
    assert path.read_bytes() == USER_CONTENT


def test_train_keeps_user_lock_and_temporary_files():
    paths = [Path("out/.lock"), Path("out/.config.yaml.partial")]
    Path("out").mkdir()
    for path in paths:
        path.write_bytes(USER_CONTENT)
    run_command(*COMMANDS["train"], "logger=none")
    assert [path.read_bytes() for path in paths] == [USER_CONTENT] * 2


def test_multirun_keeps_user_multirun_yaml():
    path = Path("outputs/multirun.yaml")
    path.parent.mkdir()
    path.write_bytes(USER_CONTENT)
    run_command("export", "-m", *MODEL_OVERRIDES, "output=a.onnx,b.onnx")
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()
    assert path.read_bytes() == USER_CONTENT


def test_reserve_outputs_rejects_output_of_another_subcommand():
    reserve_outputs("score", [Path("a.csv")])
    files.write_csv(Path("a.csv"), ["column"], [])
    with pytest.raises(InputError, match=r"a\.csv.*score.*predict.*csv"):
        reserve_outputs("predict", [Path("a.csv")], "csv")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("link.onnx", "link.onnx"),
        ("dangling.onnx", "dangling.onnx"),
        ("directory.onnx", "directory.onnx"),
        ("predictions.csv/deep/model.onnx", "predictions.csv"),
    ],
)
def test_export_rejects_invalid_output_path_before_reading_model(output, expected):
    Path("link.onnx").symlink_to("binary.onnx")
    Path("dangling.onnx").symlink_to("absent.onnx")
    Path("directory.onnx").mkdir()
    assert expected in get_error_message("export", "model=absent", f"output={output}")


def test_write_keeps_file_that_appeared_after_reservation():
    reserve_outputs("score", [Path("a.json")])
    Path("a.json").write_bytes(USER_CONTENT)
    with pytest.raises(InputError, match=r"a\.json"):
        files.write_json(Path("a.json"), {})
    assert Path("a.json").read_bytes() == USER_CONTENT


def test_write_succeeds_after_interruption_between_record_and_file(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    path = Path("a.csv")
    reserve_outputs("score", [path])
    files.write_bytes(path, b"first")
    with monkeypatch.context() as patch:
        patch.setattr(files, "replace_file", raise_interrupt)
        for content in (b"second", b"third"):
            with pytest.raises(KeyboardInterrupt):
                files.write_bytes(path, content)
    reserve_outputs("score", [path])
    files.write_bytes(path, b"fourth")
    assert path.read_bytes() == b"fourth"


def test_metadata_directory_copies_mode_of_parent():
    Path("shared").mkdir()
    Path("shared").chmod(0o1777)
    run_command("check", "task=shadow", "data=synthetic", "data.train_scenes=2", "data.test_scenes=2", "output=shared")
    assert Path("shared/.lowlevel_seg").stat().st_mode & 0o7777 == 0o1777
