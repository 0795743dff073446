import pytest
import torch

from lowlevel_seg import InputError
from lowlevel_seg.refine import weights
from tests.support.sam import build_tiny_sam


@pytest.fixture(autouse=True)
def _tiny_architecture(monkeypatch):
    monkeypatch.setitem(weights.sam_model_registry, "vit_b", build_tiny_sam)


def build_transformers_sam():
    from transformers import SamConfig, SamModel

    config = SamConfig(
        vision_config={
            "hidden_size": 32,
            "output_channels": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "mlp_dim": 128,
            "image_size": 128,
            "window_size": 3,
            "global_attn_indexes": [1],
            "num_pos_feats": 16,
        },
        prompt_encoder_config={"hidden_size": 32, "image_size": 128},
        mask_decoder_config={
            "hidden_size": 32,
            "mlp_dim": 64,
            "num_attention_heads": 4,
            "iou_head_hidden_dim": 32,
            "layer_norm_eps": 1e-5,
        },
    )
    return SamModel(config).eval()


@torch.no_grad()
def test_load_sam_reads_transformers_and_meta_formats():
    reference = build_transformers_sam()
    for parameter in reference.parameters():
        parameter.normal_(0, 0.3)
    reference.save_pretrained("hub")
    sam = weights.load_sam("hub")
    torch.save(sam.state_dict(), "meta.pth")
    image = 255 * torch.rand(3, 128, 128)
    point = torch.tensor([[[90.0, 20.0]]])
    expected = reference(sam.preprocess(image)[None], point[None])
    prompt = {"image": image, "original_size": (128, 128), "point_coords": point, "point_labels": torch.ones(1, 1)}
    (actual,) = weights.load_sam("meta.pth")([prompt], multimask_output=True)
    torch.testing.assert_close(actual["low_res_logits"], expected.pred_masks[0], atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(actual["iou_predictions"], expected.iou_scores[0], atol=1e-3, rtol=1e-3)


def test_load_sam_rejects_other_state_dict():
    torch.save({"weight": torch.zeros(1)}, "other.pth")
    with pytest.raises(InputError, match=r"other\.pth.*refine\.weights"):
        weights.load_sam("other.pth")
