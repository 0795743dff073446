"""One small, randomly initialized backbone per family, for checks that download nothing and work at 64 px."""

from typing import Any

_VIT_OPTIONS = {"embed_dim": 32, "depth": 2, "num_heads": 2}


def _describe_backbone(class_name: str, architecture: str, **options: object) -> dict[str, Any]:
    return {
        "_target_": f"lowlevel_seg.models.{class_name}",
        "architecture": architecture,
        "weights": "random",
        "options": options,
    }


#: The `backbone` argument of `build_segmenter`, by family. A backbone whose `stages` is empty has no blocks to edit.
MINIATURE_BACKBONES: dict[str, dict[str, Any]] = {
    "mit": _describe_backbone(
        "PyramidBackbone", "pvt_v2_b0", embed_dims=[16, 32, 40, 64], depths=[1, 2, 1, 1], mlp_ratios=2
    ),
    "vit": _describe_backbone("ViTBackbone", "vit_small_patch14_dinov2", **_VIT_OPTIONS, init_values=0.5, img_size=70),
    "sam": _describe_backbone(
        "SamBackbone", "samvit_base_patch16", **_VIT_OPTIONS, window_size=3, global_attn_indexes=[1], img_size=128
    ),
    "swin": _describe_backbone(
        "SwinBackbone",
        "swin_tiny_patch4_window7_224",
        embed_dim=16,
        depths=[2, 1, 1],
        num_heads=[1, 2, 2],
        window_size=3,
        drop_path_rate=0.0,
    ),
    "hiera": _describe_backbone(
        "HieraBackbone",
        "sam2_hiera_tiny",
        embed_dim=16,
        stages=[1, 2, 3],
        window_spec=[4, 6, 3],
        q_pool=2,
        global_att_blocks=[5],
    ),
    "dinov3": _describe_backbone("RotaryViTBackbone", "vit_small_patch16_dinov3", **_VIT_OPTIONS, init_values=0.5),
    "timm": _describe_backbone("TimmBackbone", "convnext_atto", depths=[1, 1, 1, 1], dims=[8, 16, 24, 32]),
    "resnet": _describe_backbone(
        "ResNetBackbone", "resnet18", output_stride=8, layers=[1, 1, 1, 1], channels=[8, 16, 24, 32]
    ),
}
