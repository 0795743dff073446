import pytest
import torch

from lowlevel_seg import models
from lowlevel_seg.models.factory import build_segmenter
from lowlevel_seg.testing.miniature_backbones import MINIATURE_BACKBONES


def test_miniature_backbones_cover_every_family():
    expected = {
        f"lowlevel_seg.models.{name}" for name in models.__all__ if name.removesuffix("Backbone") not in ("", name)
    }
    assert {backbone["_target_"] for backbone in MINIATURE_BACKBONES.values()} == expected


@pytest.mark.parametrize("family", MINIATURE_BACKBONES)
def test_miniature_backbone_trains_every_parameter_at_64_px(family):
    tuner = {"_target_": "lowlevel_seg.models.FullTuning"}
    decoder = {"_target_": "lowlevel_seg.models.LightDecoder", "width": 8}
    segmenter = build_segmenter(MINIATURE_BACKBONES[family], tuner, decoder)
    segmenter(torch.rand(2, 3, 64, 64)).square().mean().backward()
    assert [name for name, parameter in segmenter.named_parameters() if parameter.grad is None] == []
