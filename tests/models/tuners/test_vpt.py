import torch

from lowlevel_seg.models import Edit
from tests.support import configs
from tests.support.models import perturb_parameters


@torch.no_grad()
def test_vpt_on_vit_matches_token_insertion_in_timm_blocks():
    segmenter = configs.build_model("backbone=tiny_vit", "tuner=vpt").eval()
    image = torch.randn(2, 3, 64, 64)
    net = segmenter.backbone.net
    tokens = net._pos_embed(net.patch_embed(image))
    for block, editor in zip(net.blocks, segmenter.tuner.editors[0], strict=True):
        tokens = block(torch.cat([editor.tokens.expand(2, -1, -1), tokens], 1))[:, 10:]
    actual = segmenter.backbone(image, segmenter.tuner)[-1].flatten(2).mT
    torch.testing.assert_close(actual, tokens[:, 1:])


@torch.no_grad()
def test_vpt_on_rotary_vit_matches_register_tokens_in_timm_blocks():
    segmenter = configs.build_model("backbone=tiny_dinov3", "tuner=vpt").eval()
    image = torch.randn(2, 3, 64, 96)
    net = segmenter.backbone.net
    actual = segmenter.backbone(image, segmenter.tuner)[-1].flatten(2).mT
    tokens, rotation = net._pos_embed(net.patch_embed(image))
    for block, editor in zip(net.blocks, segmenter.tuner.editors[0], strict=True):
        block.attn.num_prefix_tokens += 10
        tokens = block(torch.cat([editor.tokens.expand(2, -1, -1), tokens], 1), rope=rotation)[:, 10:]
    torch.testing.assert_close(actual, tokens[:, net.num_prefix_tokens :])


@torch.no_grad()
def test_vpt_on_hiera_matches_token_insertion_in_each_window():
    backbone = perturb_parameters(configs.build_model("backbone=tiny_hiera").backbone)
    block = backbone.net.blocks[0]
    extra_tokens = torch.randn(5, 16)
    patches = torch.randn(1, 4, 8, 16)  # two windows
    actual = backbone.run_block(block, patches.flatten(1, 2), (4, 8), Edit(tokens=extra_tokens)).unflatten(1, (4, 8))
    block.is_windowed = False
    for window, actual_window in zip(patches.chunk(2, 2), actual.chunk(2, 2), strict=True):
        expected = block(torch.cat([window.flatten(1, 2), extra_tokens[None]], 1)[None])[0, :, :16]
        torch.testing.assert_close(actual_window.flatten(1, 2), expected)
