"""Loads `segment_anything`'s Sam from a checkpoint in Meta's or transformers' format."""

import os

import torch
from segment_anything import sam_model_registry
from segment_anything.modeling import Sam

from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.models.backbones import weights as pretrained
from lowlevel_seg.models.backbones.sam import TRANSFORMERS_ENCODER_KEY_RULES

_CONFIG_KEY = "refine.weights"
_MODEL_TYPE_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}
_TRANSFORMERS_KEY_RULES = (
    *TRANSFORMERS_ENCODER_KEY_RULES,
    (r"neck\.conv(\d)", lambda match: f"neck.{2 * (int(match[1]) - 1)}"),
    (r"mask_embed\.conv(\d)", lambda match: f"mask_embed.{3 * (int(match[1]) - 1)}"),
    (r"neck\.norm(\d)", lambda match: f"neck.{2 * int(match[1]) - 1}"),
    (r"mask_embed\.norm(\d)", lambda match: f"mask_embed.{3 * int(match[1]) - 2}"),
    (r"\.mask_embed\.", ".mask_downscaling."),
    (r"\.point_embed\.", ".point_embeddings."),
    (
        r"^.*shared_(image_)?embedding\.positional_embedding",
        "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix",
    ),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"(_head|_mlps\.\d)\.layers\.0", r"\1.layers.1"),
    (r"\.proj_in", ".layers.0"),
    (r"\.proj_out", ".layers.2"),
)


def load_sam(source: str | os.PathLike[str]) -> Sam:
    """Load SAM from a hub id, a file or a directory, inferring ViT-B, L or H from the tensor shapes."""
    path = pretrained.resolve_weights_path(os.path.expanduser(source), _CONFIG_KEY)
    state = pretrained.read_state_dict(path, _CONFIG_KEY)
    if any(key.startswith("vision_encoder.") for key in state):
        state = pretrained.rename_keys(state, _TRANSFORMERS_KEY_RULES)
    width = state["image_encoder.pos_embed"].shape[-1] if "image_encoder.pos_embed" in state else 0
    with torch.device("meta"):  # Random initialization would take longer than reading the file.
        sam = sam_model_registry[_MODEL_TYPE_BY_WIDTH.get(width, "vit_b")]()
    mismatched_keys = pretrained.find_mismatched_keys(sam.state_dict(), state)
    if mismatched_keys:
        raise InputError(
            f"{path} is not a SAM checkpoint (mismatched keys: {format_truncated_list(mismatched_keys, 1)}). "
            f"Set {_CONFIG_KEY}=FILE to another file."
        )
    sam.load_state_dict({key: tensor.float() for key, tensor in state.items()}, assign=True)
    # The pixel mean and std are non-persistent buffers, still on the meta device. A new Sam recreates them.
    return Sam(sam.image_encoder, sam.prompt_encoder, sam.mask_decoder).eval()
