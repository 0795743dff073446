"""Device selection, with simulated GPUs."""

import warnings
from types import SimpleNamespace

import pytest
import torch

import lowlevel_seg
from lowlevel_seg.acceleration.devices import choose_device
from lowlevel_seg.training.speed import get_device_type
from tests.support.commands import SYNTHETIC, TINY, get_error_message, run_training


@pytest.fixture
def _pascal_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (6, 1))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GeForce GTX 1080")


@pytest.mark.usefixtures("_pascal_gpu")
def test_device_selection_reports_unsupported_compute_capability():
    message = get_error_message("train", *TINY, *SYNTHETIC, "trainer.accelerator=auto")
    for expected in ("GeForce GTX 1080", "6.1", "7.5", "trainer.accelerator=cpu"):
        assert expected in message
    with pytest.raises(lowlevel_seg.InputError, match=r"(?s)6\.1.*7\.5.*device=cpu"):
        lowlevel_seg.load("run")


def test_device_selection_reports_old_driver_and_allows_cpu(monkeypatch):
    def warn_about_driver():
        warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", warn_about_driver)
    assert "NVIDIA driver" in get_error_message("train", *TINY, *SYNTHETIC, "trainer.accelerator=auto")
    with warnings.catch_warnings(action="ignore"):
        assert run_training("run", *SYNTHETIC)["device"] == "cpu"


@pytest.mark.parametrize(("has_mps", "expected"), [(True, "mps"), (False, "cpu")])
def test_choose_device_matches_training(has_mps, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    assert choose_device("auto") == get_device_type(SimpleNamespace(accelerator="auto")) == expected
    assert choose_device("cpu") == "cpu"
