"""A model file stores only the name of local backbone weights, and loading must still find them."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import lowlevel_seg
from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.model_file import load_model
from tests.support.commands import SYNTHETIC, read_json, run_training
from tests.support.configs import write_weights
from tests.support.format_1 import copy_format_1_files
from tests.support.images import generate_image


def predict_image(*load_arguments):
    return lowlevel_seg.load(*load_arguments).predict(generate_image())


def test_model_file_stores_only_name_of_local_weights(model):
    content = (model / "model.safetensors").read_bytes()
    assert b"mit.pth" in content
    assert model.parent.name.encode() not in content


def test_load_finds_weights_from_result_or_beside_model_file(model):
    expected = predict_image(model)
    write_weights("tiny_mit", "mit.pth")  # other weights under the same name
    shutil.copytree(model, "copy", ignore=shutil.ignore_patterns(".*"))
    np.testing.assert_array_equal(predict_image("copy"), expected)

    Path("shared").mkdir()
    shutil.copy(model / "model.safetensors", "shared")
    with pytest.raises(InputError, match=r"shared/model\.safetensors.*/mit\.pth.*backbone\.weights="):
        lowlevel_seg.load("shared/model.safetensors")
    shutil.copy(model.parent / "mit.pth", "shared")
    np.testing.assert_array_equal(predict_image("shared/model.safetensors"), expected)


def test_load_accepts_moved_weights_and_rejects_other_weights():
    run_training("run", *SYNTHETIC, "decoder.width=8", f"backbone.weights={write_weights('tiny_mit', 'mit.pth')}")
    expected = predict_image("run")
    save_file({key: tensor.contiguous() for key, tensor in torch.load("mit.pth").items()}, "moved.safetensors")
    os.remove("mit.pth")
    with pytest.raises(InputError, match=r"(?s)mit\.pth.*backbone\.weights"):
        lowlevel_seg.load("run")
    np.testing.assert_array_equal(predict_image("run/model.safetensors", "moved.safetensors"), expected)
    with pytest.raises(InputError, match=r"run/model\.safetensors.*other\.pth"):
        lowlevel_seg.load("run", write_weights("tiny_mit", "other.pth"))


def test_load_finds_weights_of_format_1_model_at_absolute_path(tmp_path):
    copy_format_1_files()
    Path("weights").mkdir()
    shutil.move("backbone.safetensors", "weights")
    with safe_open("runs/binary_finished/model.safetensors", "pt") as file:
        header = file.metadata()
    header["lowlevel_seg"] = header["lowlevel_seg"].replace("/tmp/project", str(tmp_path / "weights"))
    save_file(load_file("runs/binary_finished/model.safetensors"), "model.safetensors", header)
    segmenter, _ = load_model(Path("model.safetensors"))
    assert segmenter.backbone.fingerprint == read_json("runs/binary_finished/result.json")["backbone"]["fingerprint"]
