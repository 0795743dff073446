import gc
import os
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.support.plugins import OTHER_COMPONENTS_SOURCE, TUNER_SOURCE, write_module

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["WANDB_ERROR_REPORTING"] = "false"  # Tests import wandb before any command can set this.

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

gc.set_threshold(50_000)  # With torch imported, frequent collections take a large part of the suite's time.


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The directory of real datasets and reference outputs, which may not be redistributed."""
    directory = os.environ.get("LOWLEVEL_SEG_SHARED")
    if not directory:
        pytest.skip("LOWLEVEL_SEG_SHARED is not set to the directory of real datasets and reference outputs")
    return (Path(__file__).parents[1] / directory).resolve()


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The run directory of a trained shadow model. Its frozen backbone is `mit.pth`, in the parent directory."""
    # Imported here so that the environment variables above are set before the package loads.
    from tests.support.commands import SYNTHETIC, run_training
    from tests.support.configs import write_weights

    directory = tmp_path_factory.mktemp("trained")
    torch.manual_seed(0)
    weights_path = write_weights("tiny_mit", directory / "mit.pth")
    overrides = ["task=shadow", "data.train_scenes=64", "epochs=4", "lr=3e-3", "decoder=light", "decoder.width=16"]
    run_training(directory / "run", *SYNTHETIC, *overrides, f"backbone.weights={weights_path}")
    return directory / "run"


@pytest.fixture(autouse=True)
def _isolate_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOWLEVEL_SEG_DATA", raising=False)
    torch.manual_seed(0)


@pytest.fixture
def my_method(monkeypatch, tmp_path):
    """Put `my_method.py` in the working directory, with a tuner, a decoder, a backbone and a loss."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # A .pyc would hide an edit within the same second.
    write_module("my_method", TUNER_SOURCE + OTHER_COMPONENTS_SOURCE)
    yield
    sys.modules.pop("my_method", None)
