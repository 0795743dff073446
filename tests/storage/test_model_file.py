"""Saving and loading `model.safetensors`."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from lowlevel_seg.storage.model_file import load_model, save_model
from tests.support import configs
from tests.support.commands import get_error_message, run_subprocess
from tests.support.models import PicklePayload, train_few_steps

INFERENCE_SCRIPT = """
import sys
import torch
import lowlevel_seg

images, paths = torch.load("inputs.pt")
torch.set_grad_enabled(False)
logits = {path: lowlevel_seg.load(path, device="cpu").engine.segmenter(images).detach() for path in paths}
torch.save(logits, "logits.pt")
assert not {"hydra", "lightning"} & set(sys.modules)
"""


@pytest.mark.slow
def test_saved_model_gives_equal_logits_in_new_process_for_every_backbone_and_tuner(model):
    _, base_metadata = load_model(model)
    images = torch.rand(2, 3, 64, 64)
    expected = {}
    for backbone in configs.TINY_BACKBONES:
        weights = str(configs.write_weights(backbone, Path(f"{backbone}.pth").absolute()))
        for tuner in configs.TUNERS:
            architecture = configs.compose_architecture(
                f"backbone={backbone}", f"tuner={tuner}", f"backbone.weights={weights}", "decoder.width=8"
            )
            segmenter = architecture.build_segmenter(weights)
            train_few_steps(segmenter)
            fingerprint = None if tuner == "full" else segmenter.backbone.fingerprint
            metadata = base_metadata.model_copy(update={"blueprint": architecture, "fingerprint": fingerprint})
            path = f"{backbone}-{tuner}.safetensors"
            save_model(Path(path), segmenter, metadata)
            assert any(key.startswith("backbone.") for key in load_file(path)) == (tuner == "full")
            with torch.no_grad():
                expected[path] = segmenter.eval()(images)
    torch.save((images, list(expected)), "inputs.pt")
    subprocess.run([sys.executable, "-c", INFERENCE_SCRIPT], check=True)
    torch.testing.assert_close(torch.load("logits.pt"), expected, atol=0, rtol=0)


def increment_format_version(tensors, header):
    header["format_version"] = "2"


def remove_metadata(tensors, header):
    del header["lowlevel_seg"]


def remove_tensor(tensors, header):
    del tensors["decoder.classify.bias"]


def replace_tuner_target(tensors, header):
    header["lowlevel_seg"] = header["lowlevel_seg"].replace("lowlevel_seg.models.EVP", "os.system")


@pytest.mark.parametrize(
    ("modify_file", "expected"),
    [
        (increment_format_version, "format version 2"),
        (remove_metadata, "modified.safetensors"),
        (remove_tensor, "decoder.classify.bias"),
        (replace_tuner_target, "os.system"),
    ],
)
def test_load_model_rejects_modified_file(model, modify_file, expected):
    tensors = load_file(model / "model.safetensors")
    with safe_open(model / "model.safetensors", "pt") as file:
        header = file.metadata()
    modify_file(tensors, header)
    save_file(tensors, "modified.safetensors", header)
    message = get_error_message("evaluate", "model=modified.safetensors", f"backbone.weights={model.parent}/mit.pth")
    assert expected in message


def test_load_model_rejects_truncated_missing_or_checkpoint_file(model):
    Path("truncated.safetensors").write_bytes((model / "model.safetensors").read_bytes()[:-100])
    for path in ("truncated.safetensors", "absent", f"{model}/last.ckpt"):
        assert path in get_error_message("evaluate", f"model={path}")


def test_load_model_rejects_pickle_without_executing_it():
    Path("code.pth").write_bytes(pickle.dumps(PicklePayload()))
    files_before = set(Path().iterdir())
    message = get_error_message("evaluate", "model=code.pth")
    assert "code.pth" in message
    assert "\n" not in message
    assert set(Path().iterdir()) == files_before  # Unpickling the payload would create a file.


def test_convert_rejects_pickle_without_executing_it():
    Path("code.pth").write_bytes(pickle.dumps(PicklePayload()))
    files_before = set(Path().iterdir())
    # Only a subprocess shows whether torch's warnings about the file reach stderr.
    process = run_subprocess("convert", "task=defocus", "source=code.pth", "output=model.safetensors")
    assert process.returncode == 1
    (message,) = process.stderr.splitlines()
    assert "code.pth" in message
    assert set(Path().iterdir()) == files_before
