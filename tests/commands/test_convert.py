"""Converting a checkpoint that holds a backbone and a decoder, but no tuner."""

from pathlib import Path

import pytest
import torch

from lowlevel_seg.storage.model_file import load_model
from tests.support.commands import SYNTHETIC, get_error_message, run_command
from tests.support.configs import TINY_CONFIG_DIRECTORY
from tests.support.evp_checkpoints import write_full_checkpoint

CONVERT_COMMAND = [
    "convert",
    f"--config-dir={TINY_CONFIG_DIRECTORY}",
    "backbone=tiny_mit",
    "size=64",
    "task=defocus",
    "source=full.pth",
    "output=converted.safetensors",
]
INIT_OVERRIDES = ["size=64", "epochs=1", "logger=none", "trainer.accelerator=cpu", "lr=1e-5", "run_dir=tuned"]
# An AdamW step changes a weight by about `lr`, and these runs take two steps.
MAX_WEIGHT_CHANGE = 1e-4


def measure_max_change(initial_state, tuned_state, prefix):
    weight_keys = [key for key in initial_state if key.startswith(prefix) and key.endswith("weight")]
    return max((tuned_state[key] - initial_state[key]).abs().max() for key in weight_keys)


def test_convert_references_equal_local_weights_without_their_directory(tmp_path):
    backbone = write_full_checkpoint("full.pth").backbone
    Path("private").mkdir()
    torch.save(backbone.net.state_dict(), "private/mit.pth")
    run_command(*CONVERT_COMMAND, "backbone.weights=private/mit.pth")
    assert b"private" not in Path("converted.safetensors").read_bytes()
    segmenter, metadata = load_model(Path("converted.safetensors"))
    assert metadata.blueprint.backbone.weights == str(tmp_path / "private/mit.pth")
    assert not segmenter.tuner.trains_backbone


@pytest.mark.parametrize(
    ("overrides", "trains_backbone"), [([], True), (["tuner=full"], True), (["tuner=decoder"], False)]
)
def test_converted_model_trains_backbone_unless_frozen(overrides, trains_backbone):
    initial_state = write_full_checkpoint("full.pth").state_dict()
    run_command(*CONVERT_COMMAND)
    run_command("train", *SYNTHETIC, *INIT_OVERRIDES, "init=converted.safetensors", *overrides)
    tuned_state = load_model(Path("tuned"))[0].state_dict()
    backbone_change = measure_max_change(initial_state, tuned_state, "backbone.")
    assert (backbone_change > 0) == trains_backbone
    assert backbone_change < MAX_WEIGHT_CHANGE
    assert 0 < measure_max_change(initial_state, tuned_state, "decoder.") < MAX_WEIGHT_CHANGE


def test_convert_rejects_output_with_other_suffix():
    assert "output=converted.pth" in get_error_message(*CONVERT_COMMAND, "output=converted.pth")
