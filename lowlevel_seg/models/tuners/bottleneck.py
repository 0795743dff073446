"""The bottleneck layers of EVP and EVPv2."""

from torch import nn

from lowlevel_seg.errors import InputError
from lowlevel_seg.models.base import Stage


def compute_bottleneck_dim(stage: Stage, r: int) -> int:
    """Divide the stage's width by the reduction factor `r`."""
    if r > stage.width:
        raise InputError(f"r={r} leaves no channel in a stage of width {stage.width}. Set r to at most {stage.width}.")
    return stage.width // r


def build_linear(in_features: int, out_features: int) -> nn.Linear:
    """Build a linear layer with truncated normal weights and zero bias."""
    layer = nn.Linear(in_features, out_features)
    nn.init.trunc_normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer
