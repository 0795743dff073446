import pickle
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from lowlevel_seg.errors import InputError
from tests.support import configs
from tests.support.models import PicklePayload


def build_state_dict(*overrides):
    return configs.build_model(*overrides).backbone.net.state_dict()


def load_fingerprint(path):
    return configs.build_model("backbone=tiny_mit", weights=path).backbone.fingerprint


def test_fingerprint_depends_on_weights_and_not_on_file_format():
    state = {key: tensor.contiguous() for key, tensor in build_state_dict("backbone=tiny_mit").items()}
    save_file(state, "original.safetensors")
    torch.save({"state_dict": state | {"head.weight": torch.ones(3, 64)}}, "nested.pth")
    torch.save(state | {"patch_embed.norm.bias": torch.ones(16)}, "modified.pth")
    expected = load_fingerprint("original.safetensors")
    assert load_fingerprint("nested.pth") == expected
    assert load_fingerprint("modified.pth") != expected


def test_backbone_rejects_invalid_weight_files():
    torch.save(build_state_dict("backbone=tiny_mit", "backbone.options.depths=[1,2,3,1]"), "deeper.pth")
    torch.save(build_state_dict("backbone=tiny_vit"), "vit.pth")
    Path("truncated.pth").write_bytes(Path("vit.pth").read_bytes()[:5000])
    Path("code.pth").write_bytes(pickle.dumps(PicklePayload(), 2))
    for path in ("deeper.pth", "vit.pth", "truncated.pth", "code.pth", "missing/mit_b4.pth"):
        with pytest.raises(InputError, match=rf"(?s){path}.*backbone\.weights"):
            configs.build_model("backbone=tiny_mit", weights=path)
    assert not Path("ran").exists()
