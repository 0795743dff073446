"""Reads the checkpoints that the EVP authors' code saves."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from lowlevel_seg.models.backbones.weights import rename_keys


def _reindex_stage(template: str) -> Callable[[re.Match[str]], str]:
    """Return a replacement that fills `template` with a match's groups, converting the 1-based stage to 0-based."""
    return lambda match: template.format(int(match[1]) - 1, *match.groups()[1:])


_KEY_REPLACEMENTS = (
    (r"^backbone\.prompt_generator\.", "prompt."),
    (r"^decode_head\.linear_c(\d)\.proj", _reindex_stage("decoder.project.{}")),
    (r"^decode_head\.linear_fuse\.conv", "decoder.fuse"),
    (r"^decode_head\.linear_fuse\.bn", "decoder.norm"),
    (r"^decode_head\.linear_pred", "decoder.classify"),
    (r"^prompt\.handcrafted_generator(\d)\.proj", _reindex_stage("tuner.cue_embeddings.{}.conv")),
    (r"^prompt\.handcrafted_generator(\d)\.norm", _reindex_stage("tuner.cue_embeddings.{}.norm")),
    (r"^prompt\.embedding_generator(\d)", _reindex_stage("tuner.adaptors.{}.embed")),
    (r"^prompt\.(?:lightweight|fully_unshared)_mlp(\d)_(\d+)\.0", _reindex_stage("tuner.adaptors.{}.tune.{}")),
    (r"^prompt\.fully_unshared_mlp(\d)_(\d+)\.2", _reindex_stage("tuner.adaptors.{}.up.{}")),
    (r"^prompt\.fully_shared_mlp(\d)\.0", _reindex_stage("tuner.adaptors.{}.tune.0")),
    (r"^prompt\.(?:fully_)?shared_mlp(\d)(?:\.2)?", _reindex_stage("tuner.adaptors.{}.up.0")),
    (r"^prompt\.freq_adaptor(\d)_(\d+)", _reindex_stage("tuner.editors.{}.{}")),
    (r"^backbone\.block(\d)\.(\d+)\.adaptmlp\.(\w+)_proj", _reindex_stage("tuner.editors.{}.{}.{}")),
    (r"mlp_real_mask", "gate_real"),
    (r"mlp_imag_mask", "gate_imaginary"),
    (r"mlp_(frequency|embedding)\.0", r"tune_\1"),
)
_UNUSED_LAYER_PREFIXES = ("decode_head.conv_seg.", "backbone.head.")
#: These are 1x1 convolutions in the checkpoint, and linear layers in `SegFormerDecoder`.
_POINTWISE_WEIGHT_KEYS = ("decoder.fuse.weight", "decoder.classify.weight")


def convert_checkpoint_keys(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename the tuner's and the decoder's tensors to `Segmenter` keys. Backbone keys and unknown keys are kept."""
    converted_state: dict[str, Tensor] = {}
    for key, tensor in rename_keys(state, _KEY_REPLACEMENTS).items():
        if match := re.fullmatch(r"backbone\.prompt_embeddings_(\d)", key):
            stage_index = int(match[1]) - 1
            for block_index, tokens in enumerate(tensor):
                converted_state[f"tuner.editors.{stage_index}.{block_index}.tokens"] = tokens
        elif key in _POINTWISE_WEIGHT_KEYS:
            converted_state[key] = tensor.flatten(1)
        elif not key.startswith(_UNUSED_LAYER_PREFIXES):
            converted_state[key] = tensor
    return converted_state


def infer_tuner(state: Mapping[str, Tensor]) -> tuple[str, dict[str, Any]]:
    """Return the tuner's class name, and the arguments that follow from the converted keys and their shapes."""
    if token_keys := _find_tuner_keys(state, r"editors.*\.tokens"):
        return "VPT", {"tokens": len(state[token_keys[0]])}
    if _find_tuner_keys(state, r"editors.*\.gate_real\.weight"):
        up_keys = _find_tuner_keys(state, r"editors.*\.up\.weight")
        return "EVPv2", {"r": _infer_reduction_ratio(state, up_keys)}
    if down_keys := _find_tuner_keys(state, r"editors.*\.down\.weight"):
        return "AdaptFormer", {"width": len(state[down_keys[0]])}
    if up_keys := _find_tuner_keys(state, r"adaptors\.\d\.up\.0\.weight"):
        arguments = {
            "r": _infer_reduction_ratio(state, up_keys),
            "embedding": bool(_find_tuner_keys(state, r".*\.embed\.weight")),
            "share_tune": not _find_tuner_keys(state, r".*\.tune\.1\.weight"),
            "share_up": not _find_tuner_keys(state, r".*\.up\.1\.weight"),
            "tuned_stages": sorted(int(key.split(".")[2]) + 1 for key in up_keys),
        }
        if not _find_tuner_keys(state, "cue_embeddings.*"):
            arguments["cue"] = "none"
        return "EVP", arguments
    return "DecoderOnly", {}


def _find_tuner_keys(state: Mapping[str, Tensor], pattern: str) -> list[str]:
    return [key for key in state if re.fullmatch(rf"tuner\.{pattern}", key)]


def _infer_reduction_ratio(state: Mapping[str, Tensor], up_keys: list[str]) -> int:
    # The stage with the most channels has the smallest rounding error in its bottleneck dimension.
    channel_count, bottleneck_dim = max(state[key].shape for key in up_keys)
    return channel_count // bottleneck_dim
