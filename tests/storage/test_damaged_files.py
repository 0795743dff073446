"""Checksums detect damage to the tensor data of checkpoints, weights and model files."""

import shutil
import zipfile
from pathlib import Path

import pytest
import torch
import torch.utils.serialization

import lowlevel_seg
from lowlevel_seg.errors import InputError
from lowlevel_seg.models.backbones.weights import read_state_dict
from tests.support.commands import SYNTHETIC, TINY, get_error_message
from tests.support.configs import write_weights
from tests.support.format_1 import TRAIN_ARGUMENTS, copy_format_1_files


def zero_bytes(path, offset, byte_count):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes(byte_count))


def zero_largest_tensor(path):
    """Damage only tensor data, so that `torch.load` still succeeds."""
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if "/data/" in entry.filename]
        data = archive.read(max(entries, key=lambda entry: entry.file_size))
    zero_bytes(path, Path(path).read_bytes().index(data), min(4096, len(data)))
    torch.load(path, weights_only=True)


def test_resume_rejects_checkpoint_with_bad_crc():
    copy_format_1_files()  # These have no ownership records, so only the CRC detects the damage.
    zero_largest_tensor("runs/binary_interrupted/last.ckpt")
    assert "last.ckpt" in get_error_message("train", *TRAIN_ARGUMENTS["binary"], "run_dir=runs/binary_interrupted")
    assert not Path("runs/binary_interrupted/model.safetensors").exists()


def test_train_rejects_weights_with_bad_crc():
    zero_largest_tensor(write_weights("tiny_mit", "mit.pth"))
    assert "mit.pth" in get_error_message("train", *TINY, *SYNTHETIC, "backbone.weights=mit.pth")


def test_read_state_dict_accepts_file_without_crc():
    expected = {"weight": torch.arange(4.0)}
    torch.save(expected, "pickle.pth", _use_new_zipfile_serialization=False)
    with torch.utils.serialization.config.patch("save.compute_crc32", False):
        torch.save(expected, "archive.pth")
    for file_name in ("pickle.pth", "archive.pth"):
        torch.testing.assert_close(read_state_dict(Path(file_name)), expected)


def test_load_rejects_model_with_zeroed_tensors(model):
    path = Path(shutil.copytree(model, "run"), "model.safetensors")
    zero_bytes(path, path.stat().st_size - 8192, 4096)
    with pytest.raises(InputError, match=r"run/model\.safetensors.*checksum"):
        lowlevel_seg.load("run")
