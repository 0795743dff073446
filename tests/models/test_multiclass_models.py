"""The ResNet backbone and the multi-class decoder head."""

import pytest
import torch
from torch.nn import functional as F

from lowlevel_seg import InputError
from tests.support import configs


def build_segmenter(*overrides, backbone="tiny_resnet"):
    return configs.build_model(f"backbone={backbone}", *overrides, "decoder.width=8", "+decoder.classes=3")


@pytest.mark.parametrize("output_stride", [8, 16])
def test_resnet_matches_timm_at_output_stride(output_stride):
    segmenter = build_segmenter(f"backbone.options.output_stride={output_stride}").eval()
    image = torch.rand(1, 3, 65, 97)
    feature_maps = segmenter.backbone(image, segmenter.tuner)
    assert [feature_map.shape[1] for feature_map in feature_maps] == list(segmenter.backbone.feature_widths)
    assert feature_maps[0].shape[-1] == 25
    assert feature_maps[3].shape[-1] == 96 // output_stride + 1
    torch.testing.assert_close(feature_maps[-1], segmenter.backbone.net.forward_features(image))
    # BatchNorm after global pooling would reject this batch of one.
    assert segmenter.train()(image).shape == (1, 3, 65, 97)


def test_frozen_resnet_keeps_batch_norm_statistics():
    segmenter = build_segmenter("tuner=decoder")
    expected = {key: tensor.clone() for key, tensor in segmenter.backbone.state_dict().items()}
    segmenter(torch.rand(2, 3, 64, 64))
    segmenter.train()(torch.rand(2, 3, 64, 64))
    torch.testing.assert_close(segmenter.backbone.state_dict(), expected, atol=0, rtol=0)


@pytest.mark.parametrize("tuner", ["evp", "evpv2", "vpt", "adaptformer", "lora"])
def test_resnet_rejects_transformer_tuner(tuner):
    with pytest.raises(InputError, match="tuner=full"):
        build_segmenter(f"tuner={tuner}")


def test_decoder_head_drops_same_channels_for_every_class():
    decoder = build_segmenter(backbone="tiny_mit").decoder.train()
    hidden = torch.rand(3, 8, 4, 5)
    torch.manual_seed(1)
    channel_scales = F.dropout(torch.ones(3, 8), 0.1)
    expected = decoder.classify((hidden * channel_scales[..., None, None]).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    torch.manual_seed(1)
    torch.testing.assert_close(decoder.logits(hidden), expected)
