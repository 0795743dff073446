"""Files of format version 1 must remain loadable. Never regenerate `format_1.jsonl`: migrate instead.

Each line has a model file's metadata and tensor shapes, and its logits for seeded weights and input.
"""

import json
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import save_file

import lowlevel_seg
from tests.support.commands import SYNTHETIC, run_training
from tests.support.seeded import generate_state_dict, generate_tensor

STORED_MODELS = [json.loads(line) for line in (Path(__file__).parent / "format_1.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("stored_model", STORED_MODELS, ids=lambda stored_model: stored_model["name"])
def test_format_1_model_gives_stored_logits(stored_model):
    save_file(generate_state_dict(stored_model["backbone"]), "backbone.safetensors")
    save_file(generate_state_dict(stored_model["tensors"]), "model.safetensors", stored_model["metadata"])
    segmenter = lowlevel_seg.load("model.safetensors", device="cpu").engine.segmenter
    image = 40 * generate_tensor("photo", (1, 3, 64, 64)).abs()  # The name is the seed of the stored logits.
    logits = segmenter(image)[0, 0, ::16, ::16]
    torch.testing.assert_close(logits, torch.tensor(stored_model["logits"]), atol=1e-4, rtol=1e-4)


def test_train_keeps_format_1_run_hash_and_checkpoint_keys():
    save_file(generate_state_dict(STORED_MODELS[0]["backbone"]), "backbone.safetensors")
    run_training("run", *SYNTHETIC, "backbone.weights=backbone.safetensors", "val_fraction=0.25")
    assert yaml.safe_load(Path("run/config.yaml").read_text())["identity"] == "68a98e69c738f7fb"
    callbacks = torch.load("run/last.ckpt", weights_only=True)["callbacks"]
    assert {name: set(state) for name, state in callbacks.items()} == {
        "KeepBest": {"merit", "epoch", "state"},
        "EpochLog": {"rows"},
    }
