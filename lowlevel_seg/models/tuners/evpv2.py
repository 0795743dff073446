"""EVPv2 (arXiv 2305.18476): each block learns a frequency filter on the patch embedding."""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from lowlevel_seg.models.base import Edit, Stage, validate_arguments
from lowlevel_seg.models.tuners.bottleneck import build_linear, compute_bottleneck_dim
from lowlevel_seg.models.tuners.per_block import PerBlockTuner


class FourierAdaptor(nn.Module):
    """Computes one block's prompt from the patch embedding and its gated spectrum."""

    def __init__(self, width: int, bottleneck_dim: int) -> None:
        super().__init__()
        self.gate_real = build_linear(width, 1)
        self.gate_imaginary = build_linear(width, 1)
        self.down = build_linear(width, bottleneck_dim)
        self.tune_frequency = build_linear(bottleneck_dim, bottleneck_dim)
        self.tune_embedding = build_linear(bottleneck_dim, bottleneck_dim)
        self.up = build_linear(bottleneck_dim, width)

    def forward(self, embedding: Tensor) -> Edit:
        # Channel projections commute with a transform along the tokens, so the FFTs run on the bottleneck channels.
        weights = torch.cat([self.down.weight, self.gate_real.weight, self.gate_imaginary.weight])
        projected = F.linear(embedding, weights)  # The last two channels are the gates.
        spectrum = torch.fft.rfft(projected.float(), dim=1, norm="ortho")
        real = spectrum.real[..., :-2] * (spectrum.real[..., -2:-1] + self.gate_real.bias).sigmoid()
        imaginary = spectrum.imag[..., :-2] * (spectrum.imag[..., -1:] + self.gate_imaginary.bias).sigmoid()
        filtered = torch.fft.irfft(torch.complex(real, imaginary), embedding.shape[1], dim=1, norm="ortho")
        frequency_features = filtered + self.down.bias
        embedding_features = projected[..., :-2] + self.down.bias
        features = frequency_features + F.gelu(self.tune_frequency(frequency_features))
        features = features + embedding_features + F.gelu(self.tune_embedding(embedding_features))
        return Edit(prompt=self.up(features))


class EVPv2(PerBlockTuner):
    """Adds a prompt from a `FourierAdaptor` to the input of every block.

    Args:
        stages: The backbone's stages.
        r: Reduction factor: the bottleneck has `stage.width // r` channels.
    """

    @validate_arguments
    def __init__(self, stages: Sequence[Stage], r: PositiveInt = 16) -> None:
        super().__init__(stages, lambda stage: FourierAdaptor(stage.width, compute_bottleneck_dim(stage, r)))
