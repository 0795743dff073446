"""Trainable parameter counts, compared with the EVP authors' models."""

from functools import cache
from unittest.mock import patch

import pytest
import torch

from lowlevel_seg.models.backbones import weights
from lowlevel_seg.models.factory import build_segmenter
from tests.support import configs

MIT_B4_TRAINABLE_COUNTS = {
    "tuner=full": 63_993_793,
    "tuner=decoder": 3_151_105,
    "tuner=vpt": 3_265_025,
    "tuner=adaptformer": 3_208_147,
    "tuner=evpv2": 3_678_187,
    "tuner.embedding=false": 3_605_073,
    "tuner.cue=none": 3_578_657,
    "tuner.share_tune=true": 3_492_145,
    "tuner.share_up=false": 4_539_345,
    "r=64": 3_165_920,
    "r=32": 3_182_451,
    "r=16": 3_223_733,
    "r=8": 3_339_177,
    "r=4": 3_701_585,
    "r=2": 4_952_481,
    "r=1": 9_558_593,
    "tuner.tuned_stages=[1]": 3_156_449,
    "tuner.tuned_stages=[1,2]": 3_177_953,
    "tuner.tuned_stages=[1,2,3]": 3_427_793,
}


@cache
def build_meta_backbone(name):
    """Build a backbone without storage, since counting needs only shapes."""
    architecture = configs.compose_architecture(f"backbone={name}")
    with patch.object(weights, "compute_fingerprint", return_value=""), torch.device("meta"):
        return architecture.build_segmenter("random").backbone


def count_parameters(backbone_name, *overrides):
    architecture = configs.compose_architecture(f"backbone={backbone_name}", *overrides)
    with torch.device("meta"):
        segmenter = build_segmenter(build_meta_backbone(backbone_name), architecture.tuner, architecture.decoder)
    return segmenter.count_parameters()


def test_default_backbone_is_mit_b4():
    assert configs.compose_architecture() == configs.compose_architecture("backbone=mit_b4")


@pytest.mark.parametrize(("override", "expected"), MIT_B4_TRAINABLE_COUNTS.items())
def test_mit_b4_parameter_count_matches_reference(override, expected):
    assert count_parameters("mit_b4", override)["trainable"] == expected


@pytest.mark.parametrize(
    ("override", "tuner_count"), [("r=32", 63_312), ("tuner=vpt", 92_160), ("tuner=adaptformer", 82_992)]
)
def test_vit_b_parameter_count_matches_reference(override, tuner_count):
    counts = count_parameters("vit_b", override)
    assert counts["tuner"] == tuner_count
    assert counts["decoder"] == 3_543_809
    assert counts["trainable"] == tuner_count + 3_543_809


@pytest.mark.parametrize(
    ("name", "widths", "depths", "decoder_width"),
    [
        ("mit_b0", [32, 64, 160, 256], [2, 2, 2, 2], 256),
        ("mit_b1", [64, 128, 320, 512], [2, 2, 2, 2], 256),
        ("mit_b2", [64, 128, 320, 512], [3, 4, 6, 3], 768),
        ("mit_b3", [64, 128, 320, 512], [3, 4, 18, 3], 768),
        ("mit_b4", [64, 128, 320, 512], [3, 8, 27, 3], 768),
        ("mit_b5", [64, 128, 320, 512], [3, 6, 40, 3], 768),
    ],
)
def test_mit_parameter_count_matches_transformers(name, widths, depths, decoder_width):
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(hidden_sizes=widths, depths=depths, decoder_hidden_size=decoder_width, num_labels=1)
    with torch.device("meta"):
        expected = SegformerForSemanticSegmentation(config).num_parameters()
    assert count_parameters(name, "tuner=full")["trainable"] == expected
