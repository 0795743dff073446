import copy
from itertools import chain

import pytest
import torch

from tests.support import configs
from tests.support.models import extract_features


@pytest.mark.parametrize("backbone", configs.TINY_BACKBONES)
@torch.no_grad()
def test_lora_matches_explicit_weight_updates(backbone):
    segmenter = configs.build_model(f"backbone={backbone}", "tuner=lora").eval()
    merged_backbone = copy.deepcopy(segmenter.backbone)
    blocks = [module for module in merged_backbone.modules() if hasattr(module, "attn")]
    blocks = [block for block in blocks if getattr(block, "pool", None) is None]  # Hiera's pooling blocks get no edit.
    for block, editor in zip(blocks, chain.from_iterable(segmenter.tuner.editors), strict=True):
        query, key, value = editor.up.normal_() @ editor.down
        if backbone == "tiny_mit":
            block.attn.q.weight += query
            block.attn.kv.weight += torch.cat([key, value])
        else:
            block.attn.qkv.weight += torch.cat([query, key, value])
    image = torch.randn(2, 3, 112, 112)
    torch.testing.assert_close(segmenter.backbone(image, segmenter.tuner), extract_features(merged_backbone, image))


@pytest.mark.parametrize("backbone", configs.TINY_BACKBONES)
@torch.no_grad()
def test_merge_tuner_preserves_lora_logits(backbone):
    segmenter = configs.build_model(f"backbone={backbone}", "tuner=lora", "decoder.width=8").eval()
    image = torch.rand(2, 3, 48, 48)
    initial_logits = segmenter(image)
    for parameter in segmenter.tuner.parameters():
        parameter.normal_(std=0.3)
    expected = segmenter(image)
    segmenter.merge_tuner()
    assert segmenter.count_parameters()["tuner"] == 0
    assert not torch.allclose(initial_logits, expected)
    torch.testing.assert_close(segmenter(image), expected, atol=0, rtol=0)
