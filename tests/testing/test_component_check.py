"""`check_component` accepts the built-in components, and finds each kind of defect."""

import pytest
import torch
from torch import nn

from lowlevel_seg import models
from lowlevel_seg.testing import check_component
from lowlevel_seg.testing.miniature_backbones import MINIATURE_BACKBONES


class UnusedLayerTuner(models.VPT):
    def __init__(self, stages):
        super().__init__(stages)
        self.unused = nn.Linear(1, 1)


class UnsavedStateTuner(models.VPT):
    def __init__(self, stages):
        super().__init__(stages)
        self.scale = torch.rand(()) * 10  # neither a parameter nor a buffer

    def generate_edits(self, stage_index, embedding, cue_features):
        for edit in super().generate_edits(stage_index, embedding, cue_features):
            yield edit._replace(prompt=embedding.roll(1, 1) * self.scale)


class DriftingBackbone(models.ResNetBackbone):
    def train(self, mode=True):
        return nn.Module.train(self, mode)  # Its frozen BatchNorm layers keep updating.


def get_constructor_arguments(family):
    return {key: value for key, value in MINIATURE_BACKBONES[family].items() if key != "_target_"}


@pytest.mark.parametrize("tuner_class", [models.EVP, models.EVPv2, models.VPT, models.AdaptFormer, models.LoRA])
def test_check_accepts_tuner_on_every_transformer_family(tuner_class):
    assert set(check_component(tuner_class)) == set(MINIATURE_BACKBONES) - {"resnet", "timm"}


@pytest.mark.parametrize(
    ("component_class", "arguments"),
    [(models.FullTuning, {}), (models.DecoderOnly, {}), (models.SegFormerDecoder, {"width": 8})],
)
def test_check_accepts_component_on_every_family(component_class, arguments):
    assert check_component(component_class, **arguments) == list(MINIATURE_BACKBONES)


def test_check_accepts_backbone_under_built_in_tuners():
    checked_names = check_component(models.PyramidBackbone, **get_constructor_arguments("mit"))
    assert checked_names == ["DecoderOnly", "FullTuning", "EVP", "LoRA"]


@pytest.mark.parametrize(
    ("component_class", "arguments", "expected_pattern"),
    [
        (UnusedLayerTuner, {}, "tuner.unused.bias, tuner.unused.weight"),
        (UnsavedStateTuner, {}, "saving"),
        (DriftingBackbone, get_constructor_arguments("resnet"), "running_mean"),
    ],
)
def test_check_finds_defect(component_class, arguments, expected_pattern):
    with pytest.raises(AssertionError, match=expected_pattern):
        check_component(component_class, **arguments)
