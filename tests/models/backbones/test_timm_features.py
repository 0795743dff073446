import copy

import pytest
import timm
import torch
from safetensors.torch import save_file

from lowlevel_seg.errors import InputError
from lowlevel_seg.models import TimmBackbone
from tests.support import configs
from tests.support.models import extract_features, perturb_parameters, train_few_steps

TINY_CONVNEXT = {"depths": [1, 1, 1, 1], "dims": [8, 16, 24, 32]}
TINY_SWIN = {"embed_dim": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1], "dynamic_img_size": True}


@pytest.mark.parametrize(
    ("architecture", "options", "taps", "expected_indices"),
    [
        ("convnext_atto", TINY_CONVNEXT, None, [0, 1, 2, 3]),  # timm flattens its keys
        ("convnext_atto", TINY_CONVNEXT, [2, 0], [0, 2]),
        ("test_efficientnet", {}, None, [1, 2, 3, 4]),  # has a separate feature class, and five maps
        ("swin_tiny_patch4_window7_224", TINY_SWIN, None, [0, 1, 2, 3]),  # returns (B, h, w, C)
        ("test_vit", {"dynamic_img_size": True}, [1, 3], [1, 3]),  # timm prefixes its keys
    ],
)
def test_timm_backbone_matches_whole_timm_model(architecture, options, taps, expected_indices):
    reference = perturb_parameters(timm.create_model(architecture, **options))
    save_file(reference.state_dict(), "weights.safetensors")
    backbone = TimmBackbone(architecture, "weights.safetensors", options, taps)
    image = torch.randn(2, 3, 64, 96)
    expected = reference.forward_intermediates(image, indices=expected_indices, intermediates_only=True)
    torch.testing.assert_close(extract_features(backbone, image), expected, atol=1e-4, rtol=1e-4)
    assert backbone.feature_widths == tuple(feature_map.shape[1] for feature_map in expected)


@pytest.mark.parametrize(("file_depths", "model_depths"), [([1, 1, 2, 1], [1, 1, 1, 1]), ([1, 1, 1, 1], [1, 1, 2, 1])])
def test_timm_backbone_rejects_weights_of_other_depth(file_depths, model_depths):
    torch.save(timm.create_model("convnext_atto", **TINY_CONVNEXT | {"depths": file_depths}).state_dict(), "other.pth")
    with pytest.raises(InputError, match=r"other\.pth.*2\.blocks\.1"):
        TimmBackbone("convnext_atto", "other.pth", TINY_CONVNEXT | {"depths": model_depths})


@pytest.mark.parametrize("tuner", ["full", "decoder"])
def test_timm_backbone_changes_weights_and_statistics_only_if_trained(tuner):
    segmenter = configs.build_model("backbone=timm", "backbone.architecture=test_efficientnet", f"tuner={tuner}")
    initial_state = copy.deepcopy(segmenter.backbone.net.state_dict())
    train_few_steps(segmenter.train(), 1)
    assert all(parameter.grad is not None for parameter in segmenter.parameters() if parameter.requires_grad)
    for key in ("conv_stem.weight", "bn1.running_mean"):
        assert torch.equal(segmenter.backbone.net.state_dict()[key], initial_state[key]) == (tuner == "decoder")


@pytest.mark.parametrize(
    ("override", "expected_pattern"),
    [
        ("tuner=lora", "tuner=full or tuner=decoder"),
        ("backbone.taps=[7]", r"backbone\.taps=\[7\]"),
        ("backbone.taps=[]", r"backbone\.taps=\[\]"),
    ],
)
def test_timm_backbone_rejects_invalid_config(override, expected_pattern):
    with pytest.raises(InputError, match=expected_pattern):
        configs.build_model("backbone=tiny_timm", override)


def test_timm_backbone_with_fixed_input_size_names_working_option():
    overrides = ["backbone=timm", "backbone.architecture=test_vit", "+backbone.options.dynamic_img_size=false"]
    image = torch.rand(2, 3, 60, 60)
    with pytest.raises(InputError, match=r"\+backbone\.options\.img_size=64"):
        configs.build_model(*overrides)(image)
    assert configs.build_model(*overrides, "+backbone.options.img_size=64")(image).shape == (2, 1, 60, 60)
