import pytest
import torch
from torch.nn import functional as F

from lowlevel_seg.models.tuners import cues
from tests.support import configs
from tests.support.models import train_few_steps

EVP_OVERRIDES = [
    *(f"tuner.cue={cue}" for cue in (*cues.SPECTRAL_CUES, *cues.SPATIAL_CUES, "none")),
    "tuner.embedding=false",
    "tuner.share_tune=true",
    "tuner.share_up=false",
    "tuner.tuned_stages=[1]",
]


# The options interact only with the stages' geometry, which the other tiny backbones repeat.
@pytest.mark.parametrize("backbone", ["tiny_mit", "tiny_vit", "tiny_dinov2", "tiny_sam", "tiny_hiera"])
@pytest.mark.parametrize("override", EVP_OVERRIDES)
def test_evp_has_finite_gradients_with_every_option(backbone, override):
    segmenter = configs.build_model(f"backbone={backbone}", override, "decoder.width=8")
    train_few_steps(segmenter, 1)
    for name, parameter in segmenter.tuner.named_parameters():
        assert parameter.grad is not None, name
        assert parameter.grad.isfinite().all(), name


def test_evp_tunes_single_late_stage():
    segmenter = configs.build_model("backbone=tiny_mit", "tuner.tuned_stages=[3]")
    train_few_steps(segmenter, 1)
    assert list(segmenter.tuner.adaptors) == ["2"]
    assert all(parameter.grad.any() for parameter in segmenter.tuner.parameters())


@torch.no_grad()
def test_evp_on_vit_matches_paper_equations():
    segmenter = configs.build_model("backbone=tiny_vit").eval()
    image = torch.randn(2, 3, 64, 64)
    net = segmenter.backbone.net
    adaptor = segmenter.tuner.adaptors["0"]
    for parameter in adaptor.parameters():
        parameter.normal_(std=0.3)
    patches = net.patch_embed(image)
    cue_features = segmenter.tuner.cue_embeddings[0].conv(cues.apply_highpass(image, 0.25)).flatten(2).mT
    features = cue_features + adaptor.embed(patches.flatten(1, 2))
    tokens = net._pos_embed(patches)
    for block, tune_layer in zip(net.blocks, adaptor.tune, strict=True):
        tokens[:, 1:] += adaptor.up[0](F.gelu(tune_layer(features)))
        tokens = block(tokens)
    actual = segmenter.backbone(image, segmenter.tuner)[-1].flatten(2).mT
    torch.testing.assert_close(actual, tokens[:, 1:])
