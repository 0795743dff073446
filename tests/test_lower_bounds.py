"""The commands run on the lowest version of each direct dependency that pyproject.toml allows."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.commands import RAIN, SMALL_RESNET, SMALL_U2PL, TINY, read_csv_rows, read_json
from tests.support.images import write_dataset_directory

CHECKOUT = Path(__file__).parents[1]
REUSED_PACKAGES = {"torch", "torchvision"}  # another build would be a download of several GB


def read_lower_bounds():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    bounds = {}
    for requirement in map(Requirement, [*project["dependencies"], *extras["dashboard"], *extras["slurm"]]):
        (bound,) = (specifier.version for specifier in requirement.specifier if specifier.operator in (">=", "=="))
        if requirement.name not in REUSED_PACKAGES:
            bounds[requirement.name] = bound
    return bounds


def link_distribution(requirement, directory, excluded_names):
    """Link an installed distribution and its dependencies into `directory`."""
    installed = distribution(requirement.name)
    for entry in {path.parts[0] for path in installed.files} - {"..", "__pycache__"}:
        if not (directory / entry).exists():
            (directory / entry).symlink_to(installed.locate_file(entry))
    for dependency in map(Requirement, installed.requires or []):
        marker = dependency.marker
        is_needed = not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *requirement.extras))
        if is_needed and dependency.name.lower() not in excluded_names:
            link_distribution(dependency, directory, excluded_names)


def create_environment(directory, bounds):
    """Return the interpreter of a new virtual environment with `bounds` and the current environment's PyTorch."""
    reused_directory = directory / "reused"  # outside the environment, so that pip never uninstalls through a link
    reused_directory.mkdir(parents=True)
    for name in REUSED_PACKAGES:
        link_distribution(Requirement(name), reused_directory, bounds)
    venv.create(directory / "venv", symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", vars={"base": directory / "venv"}))
    (site_packages / "reused.pth").write_text(str(reused_directory))
    python = directory / "venv/bin/python"
    pins = [f"{name}=={version}" for name, version in bounds.items()]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--quiet", *pins], check=True)
    return python


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the lowest versions have wheels only for Python 3.11")
def test_commands_run_on_lowest_versions(tmp_path):
    bounds = read_lower_bounds()
    python = create_environment(tmp_path / "environment", bounds)

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
        process = subprocess.run([python, *arguments], env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    def run_subcommand(*arguments):
        run_python("-m", "lowlevel_seg", *arguments)

    version_script = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    installed_versions = run_python("-c", version_script, *bounds).split()
    assert list(map(Version, installed_versions)) == list(map(Version, bounds.values()))

    write_dataset_directory("data", 10)
    data_overrides = ["task=shadow", "data=folder", "data_root=data"]
    run_subcommand("check", *data_overrides)
    run_subcommand(
        "train", "-m", *TINY, *data_overrides, "logger=offline", "run_dir=runs/binary", "hydra/launcher=submitit_local"
    )
    run_subcommand("train", *TINY, *RAIN, *SMALL_RESNET, *SMALL_U2PL, "run_dir=runs/rain")
    run_subcommand("evaluate", "model=runs/binary", "data_root=data", "output=evaluation", "trainer.accelerator=cpu")
    run_subcommand("export", "model=runs/binary", "output=model.onnx")
    run_subcommand("predict", "model=model.onnx", "input=data/images", "output=predictions", "overlays=overlays")
    run_subcommand("score", "task=shadow", "predictions=predictions", "masks=data/masks", "output=scores.json")
    run_subcommand("report", "runs=runs", "output=report")
    run_python(
        "-c",
        "from scripts.dashboard import build_workspaces; [view._to_model() for view in build_workspaces('e', 'p')]",
    )

    training_scores = read_json("runs/binary/result.json")["scores"]["test"]["standard"]
    assert read_json("evaluation/result.json")["scores"]["test"]["standard"] == pytest.approx(training_scores, abs=1e-4)
    assert read_json("scores.json")["images"] == 10
    report_rows = read_csv_rows("report/runs_shadow.csv")
    assert training_scores["ber"] in [float(row["ours"]) for row in report_rows if row["metric"] == "ber"]
