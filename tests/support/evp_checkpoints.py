"""Checkpoints with the EVP authors' keys."""

import torch

from tests.support import configs


def write_full_checkpoint(path):
    """Write a `model_epoch_*.pth` of the tiny MiT with no tuner, as from full or decoder-only tuning."""
    segmenter = configs.build_model("backbone=tiny_mit", "tuner=full", "decoder.width=8")
    decoder = segmenter.decoder
    head_state = {f"linear_c{number}.proj": layer.state_dict() for number, layer in enumerate(decoder.project, 1)}
    head_state["linear_fuse.conv"] = decoder.fuse.state_dict()
    head_state["linear_fuse.bn"] = decoder.norm.state_dict()
    head_state["linear_pred"] = decoder.classify.state_dict()
    torch.save({"backbone": segmenter.backbone.net.state_dict(), "decode_head": head_state}, path)
    return segmenter
