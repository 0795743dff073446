"""Floating-point precision: what a device supports, and what autocast converts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn


def supports_bf16(device_type: str) -> bool:
    """Return whether the device has bf16 instructions. Emulated bf16 is slower than fp32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Compute fp32 convolutions in fp32. By default cuDNN rounds their inputs to 10 bits of mantissa."""
    convolution_flags: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    previous_precision = convolution_flags.fp32_precision
    convolution_flags.fp32_precision = "ieee"
    try:
        yield
    finally:
        convolution_flags.fp32_precision = previous_precision


def find_autocast_parameters(model: nn.Module) -> dict[str, nn.Parameter]:
    """Return, by name, the parameters that autocast would convert on every call: those of Linear and Conv2d layers."""
    parameters: dict[str, nn.Parameter] = {}
    for prefix, layer in model.named_modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            parameters.update(layer.named_parameters(prefix, recurse=False))
    return parameters
