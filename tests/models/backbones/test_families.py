"""The backbones reimplement timm's blocks, so each family is compared with timm and with transformers."""

import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

from lowlevel_seg import models
from lowlevel_seg.errors import InputError
from lowlevel_seg.models.backbones import sam, windows
from lowlevel_seg.models.backbones.weights import resolve_weights_path
from tests.support import configs
from tests.support.models import extract_features, perturb_parameters

TINY_VIT = {"embed_dim": 32, "depth": 4, "num_heads": 2}
TINY_MIT = {"embed_dims": [16, 32, 40, 64], "depths": [1, 2, 2, 1]}
TINY_SWIN = {"embed_dim": 16, "depths": [2, 2, 2, 2], "num_heads": [1, 2, 2, 4]}
TINY_HIERA = {"embed_dim": 16, "stages": [1, 2, 3, 2], "global_att_blocks": [4]}
VARIANTS = [
    (models.PyramidBackbone, "pvt_v2_b0", TINY_MIT),
    (models.PyramidBackbone, "pvt_v2_b2_li", TINY_MIT),
    (models.ViTBackbone, "vit_base_patch16_224", TINY_VIT),
    (models.ViTBackbone, "vit_base_patch16_224", TINY_VIT | {"qk_norm": True, "scale_attn_norm": True}),
    (models.ViTBackbone, "vit_base_patch16_clip_224", TINY_VIT),
    (models.ViTBackbone, "vit_base_patch16_siglip_224", TINY_VIT),
    (models.ViTBackbone, "vit_small_patch14_dinov2", TINY_VIT),
    (models.ViTBackbone, "vit_small_patch14_reg4_dinov2", TINY_VIT),
    (models.ViTBackbone, "vit_giant_patch14_dinov2", TINY_VIT | {"mlp_ratio": 4}),
    (models.SamBackbone, "samvit_base_patch16", TINY_VIT | {"window_size": 3, "global_attn_indexes": [1, 3]}),
    (models.RotaryViTBackbone, "vit_small_patch16_dinov3", TINY_VIT),
    (models.RotaryViTBackbone, "vit_small_plus_patch16_dinov3_qkvb", TINY_VIT),
    (models.RotaryViTBackbone, "eva02_base_patch14_224", TINY_VIT),
    (models.RotaryViTBackbone, "eva_giant_patch14_224", TINY_VIT),
    (models.RotaryViTBackbone, "vit_pe_spatial_tiny_patch16_512", TINY_VIT),
    (models.RotaryViTBackbone, "vit_small_patch16_rope_mixed_ape_224", TINY_VIT),
]


@pytest.mark.parametrize(("backbone_class", "architecture", "options"), VARIANTS)
def test_backbone_matches_timm(backbone_class, architecture, options):
    fixed_options = getattr(backbone_class, "fixed_options", {})
    reference = perturb_parameters(timm.create_model(architecture, **options, **fixed_options))
    save_file(reference.state_dict(), "weights.safetensors")
    image = torch.randn(2, 3, 112, 224)
    expected = reference.forward_intermediates(image, intermediates_only=True)
    actual = extract_features(backbone_class(architecture, "weights.safetensors", options), image)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("max_padding_cost", [0, 1000])  # Projects before padding, and after.
@pytest.mark.parametrize(
    ("backbone_class", "architecture", "options", "reference_options"),
    [
        (models.SwinBackbone, "swin_tiny_patch4_window7_224", TINY_SWIN, {"dynamic_img_size": True}),
        (models.SwinBackbone, "swin_s3_tiny_224", TINY_SWIN | {"qkv_bias": False}, {"dynamic_img_size": True}),
        (models.HieraBackbone, "sam2_hiera_tiny", TINY_HIERA, {}),
        (models.HieraBackbone, "hieradet_small", TINY_HIERA, {}),
    ],
)
def test_windowed_backbone_matches_timm_features_and_gradients(
    backbone_class, architecture, options, reference_options, max_padding_cost, monkeypatch
):
    monkeypatch.setattr(windows, "_MAX_PADDING_COST", max_padding_cost)
    reference = perturb_parameters(timm.create_model(architecture, **options, **reference_options)).double()
    save_file(reference.state_dict(), "weights.safetensors")
    backbone = backbone_class(architecture, "weights.safetensors", options).eval().double()

    @settings(max_examples=3)
    @given(st.integers(1, 5), st.integers(1, 8))
    def assert_equal_at_size(row_count, column_count):
        image = torch.randn(2, 3, 32 * row_count, 32 * column_count, dtype=torch.float64, requires_grad=True)
        expected = reference.forward_intermediates(image, norm=False, intermediates_only=True)
        actual = backbone(image, models.DecoderOnly(backbone.stages))
        torch.testing.assert_close(actual, expected)
        gradients = [torch.autograd.grad(features[-1].square().sum(), image) for features in (actual, expected)]
        torch.testing.assert_close(*gradients)

    assert_equal_at_size()


def test_hiera_backbone_matches_transformers():
    from transformers import Sam2HieraDetConfig, Sam2HieraDetModel

    config = Sam2HieraDetConfig(
        hidden_size=16,
        embed_dim_per_stage=[16, 32, 64, 128],
        blocks_per_stage=[1, 2, 3, 2],
        global_attention_blocks=[4],
    )
    reference = perturb_parameters(Sam2HieraDetModel(config))
    reference.save_pretrained("saved")
    image = torch.randn(2, 3, 96, 160)
    expected = [feature_map.permute(0, 3, 1, 2) for feature_map in reference(image).intermediate_hidden_states]
    actual = extract_features(models.HieraBackbone("sam2_hiera_tiny", "saved", TINY_HIERA), image)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_hiera_backbone_reads_encoder_from_whole_sam2_checkpoint():
    backbone = models.HieraBackbone("sam2_hiera_tiny", "random", TINY_HIERA)
    state = {"image_encoder.neck.convs.0.conv.weight": torch.ones(1)}
    for key, tensor in backbone.net.state_dict().items():
        state["image_encoder.trunk." + key.replace("fc1", "layers.0").replace("fc2", "layers.1")] = tensor
    torch.save({"model": state}, "sam2.pt")
    assert models.HieraBackbone("sam2_hiera_tiny", "sam2.pt", TINY_HIERA).fingerprint == backbone.fingerprint


@pytest.mark.slow
@torch.no_grad()
def test_hiera_backbone_matches_transformers_with_hub_weights():
    from transformers import Sam2Model

    hub_id = configs.compose_architecture("backbone=sam2_t").backbone.hub
    image = torch.randn(1, 3, 256, 320)
    outputs = Sam2Model.from_pretrained(hub_id).vision_encoder.backbone(image)
    expected = [feature_map.permute(0, 3, 1, 2) for feature_map in outputs.intermediate_hidden_states]
    actual = extract_features(configs.build_model("backbone=sam2_t", weights=hub_id).backbone, image)
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@torch.no_grad()
def test_swin_backbone_matches_timm_with_hub_weights():
    config = configs.compose_architecture("backbone=swin_t").backbone
    source = {"file": str(resolve_weights_path(config.hub))}
    reference = timm.create_model(
        config.architecture, True, pretrained_cfg_overlay=source, dynamic_img_size=True
    ).eval()
    image = torch.randn(1, 3, 256, 320)
    actual = extract_features(configs.build_model("backbone=swin_t", weights=config.hub).backbone, image)
    torch.testing.assert_close(actual, reference.forward_intermediates(image)[1], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "expected_widths"),
    [
        ("swin_t", (96, 192, 384, 768)),
        ("swin_b", (128, 256, 512, 1024)),
        ("sam2_t", (96, 192, 384, 768)),
        ("sam2_s", (96, 192, 384, 768)),
        ("sam2_b", (112, 224, 448, 896)),
        ("sam2_l", (144, 288, 576, 1152)),
        ("dinov3_s", (384,) * 4),
        ("dinov3_b", (768,) * 4),
        ("dinov3_l", (1024,) * 4),
        ("dinov2_l", (1024,) * 4),
    ],
)
def test_backbone_preset_builds_published_widths(name, expected_widths, monkeypatch):
    architecture = configs.compose_architecture(f"backbone={name}")
    monkeypatch.setattr(models.Backbone, "_finalize_weights", lambda _: None)  # A meta tensor has no fingerprint.
    with torch.device("meta"):
        assert architecture.build_segmenter("random").backbone.feature_widths == expected_widths
    assert architecture.backbone.licence


@pytest.mark.parametrize(
    ("backbone_class", "architecture", "options"),
    [
        (models.SwinBackbone, "swinv2_tiny_window8_256", TINY_SWIN),
        (models.HieraBackbone, "sam2_hiera_tiny", TINY_HIERA | {"stages": [1, 1, 3, 2]}),
        (models.RotaryViTBackbone, "eva02_enormous_patch14_clip_224", TINY_VIT),
    ],
)
def test_backbone_rejects_variant_with_other_blocks(backbone_class, architecture, options):
    with pytest.raises(InputError, match=f"{architecture}.*backbone=timm"):
        backbone_class(architecture, "random", options)


@pytest.mark.parametrize("name", ["tiny_swin", "tiny_hiera", "tiny_dinov3"])
def test_backbone_rejects_weights_of_deeper_model_or_other_family(name):
    torch.save(timm.create_model("swin_tiny_patch4_window7_224", **TINY_SWIN, window_size=3).state_dict(), "other.pth")
    with pytest.raises(InputError, match=r"other\.pth does not fit"):
        configs.build_model(f"backbone={name}", weights="other.pth")


@pytest.mark.parametrize("name", ["tiny_swin", "tiny_hiera", "tiny_dinov3"])
def test_gradient_checkpointing_preserves_gradients(name):
    segmenter = perturb_parameters(configs.build_model(f"backbone={name}", "decoder.width=8"))
    image = torch.rand(2, 3, 64, 64)
    expected = torch.autograd.grad(segmenter(image).sum(), list(segmenter.tuner.parameters()))
    segmenter.backbone.gradient_checkpointing = True
    actual = torch.autograd.grad(segmenter(image).sum(), list(segmenter.tuner.parameters()))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize(
    "class_name", ["SegformerForImageClassification", "SegformerModel", "SegformerForSemanticSegmentation"]
)
def test_pyramid_backbone_matches_transformers(class_name):
    import transformers

    config = transformers.SegformerConfig(hidden_sizes=[16, 32, 40, 64], depths=[1, 2, 2, 1], mlp_ratios=[2] * 4)
    reference = perturb_parameters(getattr(transformers, class_name)(config))
    reference.save_pretrained("saved")
    image = torch.randn(2, 3, 100, 72)
    expected = reference.base_model(image, output_hidden_states=True).hidden_states
    actual = extract_features(configs.build_model("backbone=tiny_mit", weights="saved").backbone, image)
    torch.testing.assert_close(actual, list(expected), atol=1e-4, rtol=1e-4)


def test_sam_backbone_matches_transformers():
    from transformers import SamConfig, SamModel

    vision_config = {
        "hidden_size": 32,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "mlp_dim": 128,
        "image_size": 128,
        "window_size": 3,
        "global_attn_indexes": [1, 3],
        "layer_norm_eps": 1e-5,
    }
    reference = perturb_parameters(SamModel(SamConfig(vision_config=vision_config)))
    reference.save_pretrained("saved")
    image = torch.randn(1, 3, 128, 128)
    expected = reference.vision_encoder(image, output_hidden_states=True).hidden_states[-1].permute(0, 3, 1, 2)
    actual = extract_features(configs.build_model("backbone=tiny_sam", weights="saved").backbone, image)[-1]
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "name",
    ["dinov2_s", pytest.param("dinov2_b", marks=pytest.mark.slow), pytest.param("vit_b", marks=pytest.mark.slow)],
)
@torch.no_grad()
def test_vit_backbone_matches_timm_with_hub_weights(name):
    config = configs.compose_architecture(f"backbone={name}").backbone
    reference = timm.create_model(config.architecture, pretrained=True, dynamic_img_size=True).eval()
    backbone = configs.build_model(f"backbone={name}", weights=config.hub).backbone
    image = torch.rand(1, 3, 112, 112)
    mean = torch.tensor(reference.pretrained_cfg["mean"]).view(3, 1, 1)
    std = torch.tensor(reference.pretrained_cfg["std"]).view(3, 1, 1)
    expected = reference.forward_features((image - mean) / std)[:, 1:]
    tokens = extract_features(backbone, backbone.normalize(image))[-1].flatten(2).mT
    torch.testing.assert_close(reference.norm(tokens), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@torch.no_grad()
def test_sam_backbone_matches_transformers_with_hub_weights():
    from transformers import SamModel

    image = torch.randn(1, 3, 1024, 1024)
    outputs = SamModel.from_pretrained("facebook/sam-vit-base").vision_encoder(image, output_hidden_states=True)
    expected = outputs.hidden_states[-1].permute(0, 3, 1, 2)
    backbone = configs.build_model("backbone=sam_b", weights="facebook/sam-vit-base").backbone
    actual = extract_features(backbone, image)[-1]
    assert (actual - expected).norm() / expected.norm() < 1e-3


def test_vit_backbone_removes_blocks_after_last_tap():
    torch.save(perturb_parameters(configs.build_model("backbone=tiny_vit").backbone.net).state_dict(), "vit.pth")
    full_model = configs.build_model("backbone=tiny_vit", weights="vit.pth")
    truncated_model = configs.build_model("backbone=tiny_vit", "backbone.taps=[0]", weights="vit.pth")
    image = torch.randn(1, 3, 32, 32)
    expected = extract_features(full_model.backbone, image)[:1]
    torch.testing.assert_close(extract_features(truncated_model.backbone, image), expected)
    assert len(truncated_model.backbone.net.blocks) == 1
    assert truncated_model.count_parameters()["tuner"] < full_model.count_parameters()["tuner"]


@pytest.mark.parametrize(
    ("architecture", "options"), [("resnet18", {}), ("vit_base_patch16_rpn_224", TINY_VIT), ("nonexistent", {})]
)
def test_vit_backbone_rejects_unsupported_architecture(architecture, options):
    with pytest.raises(InputError, match=architecture):
        models.ViTBackbone(architecture, "random", options)


def test_sam_backbone_per_head_attention_matches_unchunked(monkeypatch):
    segmenter = configs.build_model("backbone=tiny_sam", "tuner=vpt").eval()
    for block in segmenter.backbone.net.blocks:
        torch.nn.init.normal_(block.attn.rel_pos_h)
    image = torch.rand(2, 3, 64, 96)
    expected = segmenter(image)
    monkeypatch.setattr(sam, "_MAX_UNCHUNKED_TOKENS", 0)
    torch.testing.assert_close(segmenter(image), expected)
