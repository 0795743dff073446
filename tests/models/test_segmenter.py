"""Combinations of backbones, tuners and decoders."""

import copy

import pytest
import torch

from tests.support import configs
from tests.support.models import train_few_steps


@pytest.mark.parametrize("backbone", configs.TINY_BACKBONES)
@pytest.mark.parametrize("decoder", ["segformer_256", "setr", "light"])
def test_segmenter_supports_every_decoder_and_image_size(backbone, decoder):
    segmenter = configs.build_model(f"backbone={backbone}", f"decoder={decoder}", "decoder.width=8")
    for size in ((64, 64), (352, 352), (45, 99)):
        logits = segmenter(torch.rand(1, 3, *size))
        assert logits.shape == (1, 1, *size)
    logits.mean().backward()
    assert all(parameter.grad is not None for parameter in segmenter.parameters() if parameter.requires_grad)


@pytest.mark.parametrize(("backbone", "tuner"), configs.list_backbone_tuner_cases())
def test_segmenter_updates_only_trainable_parameters(backbone, tuner):
    segmenter = configs.build_model(f"backbone={backbone}", f"tuner={tuner}", "decoder.width=8")
    initial_state = copy.deepcopy(segmenter.backbone.state_dict())
    train_few_steps(segmenter, 2)  # A layer before a zero-initialized one has no gradient in the first step.
    for name, parameter in segmenter.named_parameters():
        assert parameter.requires_grad == (tuner == "full" or not name.startswith("backbone."))
        if parameter.requires_grad:
            assert parameter.grad is not None, name
            assert parameter.grad.any() or (name.endswith("bias") and not name.startswith("tuner.")), name
    is_unchanged = [torch.equal(initial_state[key], tensor) for key, tensor in segmenter.backbone.state_dict().items()]
    if tuner == "full":
        assert not is_unchanged[0]
    else:
        assert all(is_unchanged)


@pytest.mark.parametrize(("backbone", "tuner"), configs.list_backbone_tuner_cases())
def test_segmenter_under_autocast_matches_fp32(backbone, tuner):
    segmenter = configs.build_model(f"backbone={backbone}", f"tuner={tuner}", "decoder.width=8").eval()
    image = torch.rand(2, 3, 48, 48)
    expected = segmenter(image).detach()
    with torch.autocast("cpu", torch.bfloat16):
        actual = segmenter(image)
    torch.testing.assert_close(actual.float(), expected, atol=0.05, rtol=0.05)
