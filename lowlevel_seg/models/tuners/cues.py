"""EVP's cue images (section 3.1, Tables B11 and B12). Each function maps (B, 3, H, W) to the same shape."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

# Three residual filters of Fridrich and Kodovsky's steganalysis rich model (SRM), multiplied by _SRM_DIVISOR.
_SRM_KERNELS = (
    ((0, 0, 0, 0, 0), (0, -3, 6, -3, 0), (0, 6, -12, 6, 0), (0, -3, 6, -3, 0), (0, 0, 0, 0, 0)),
    ((-1, 2, -2, 2, -1), (2, -6, 8, -6, 2), (-2, 8, -12, 8, -2), (2, -6, 8, -6, 2), (-1, 2, -2, 2, -1)),
    ((0, 0, 0, 0, 0), (0, 0, 0, 0, 0), (0, 6, -12, 6, 0), (0, 0, 0, 0, 0), (0, 0, 0, 0, 0)),
)
_SRM_DIVISOR = 12


def apply_highpass(image: Tensor, tau: float) -> Tensor:
    """Remove the centered square that covers the fraction `tau` of the spectrum."""
    return (image - _extract_low_frequencies(image, tau)).abs()


def apply_lowpass(image: Tensor, tau: float) -> Tensor:
    """Keep the centered square that covers the fraction `tau` of the spectrum."""
    return _extract_low_frequencies(image, tau).abs()


def apply_cross_highpass(image: Tensor, tau: float) -> Tensor:
    """Apply Equation 1 as printed, which removes a cross where the authors' code removes a square."""
    row_frequencies = _compute_absolute_frequencies(image.shape[-2], image.device)
    column_frequencies = _compute_absolute_frequencies(image.shape[-1], image.device)
    passband = 4 * row_frequencies[:, None] * column_frequencies > tau
    return torch.fft.ifft2(torch.fft.fft2(image.float()) * passband).real.abs().to(image.dtype)


def apply_gaussian_blur(image: Tensor) -> Tensor:
    """Blur with a 5x5 binomial kernel."""
    kernel = _get_constant((1, 4, 6, 4, 1), image) / 16
    padded_image = F.pad(image, (2, 2, 2, 2), mode="reflect")
    return F.conv2d(padded_image, kernel.outer(kernel).expand(3, 1, 5, 5), groups=3)


def apply_srm_filters(image: Tensor) -> Tensor:
    """Compute three noise residuals of the sum of the color channels."""
    channel_sum = image.sum(1, keepdim=True)
    return F.conv2d(channel_sum, _get_constant(_SRM_KERNELS, image)[:, None] / _SRM_DIVISOR, padding=2)


def _compute_absolute_frequencies(size: int, device: torch.device) -> Tensor:
    frequencies = torch.arange(size, device=device) / size
    return torch.minimum(frequencies, 1 - frequencies)


def _get_constant(values: tuple[Any, ...], like: Tensor) -> Tensor:
    """Return `values` on the device of `like`. They are cached, because a CUDA graph cannot capture a host copy."""
    if torch.compiler.is_compiling():
        return like.new_tensor(values)
    return _create_constant(values, like.dtype, like.device)


@cache
def _create_constant(values: tuple[Any, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=device)


def _extract_low_frequencies(image: Tensor, tau: float) -> Tensor:
    # The square is separable, so real matrix products replace an FFT: they run in any precision and export to ONNX.
    height, width = image.shape[-2:]
    cutoff = int(math.sqrt(height * width * tau) // 2)
    # A CUDA graph would keep the address of an evicted matrix, and a tracer would put fake tensors in the cache.
    is_cacheable = image.is_cpu and not torch.compiler.is_compiling()
    get_matrices = _get_cached_lowpass_matrices if is_cacheable else _build_lowpass_matrices
    row_real, row_imaginary = get_matrices(height, cutoff, image.dtype, image.device)
    column_real, column_imaginary = get_matrices(width, cutoff, image.dtype, image.device)
    image = image.contiguous()
    return row_real @ image @ column_real.T - row_imaginary @ image @ column_imaginary.T


@lru_cache(maxsize=8)
def _get_cached_lowpass_matrices(
    size: int, cutoff: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False):  # A later call may need gradients, which inference tensors do not support.
        return _build_lowpass_matrices(size, cutoff, dtype, device)


def _build_lowpass_matrices(size: int, cutoff: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Build the real and imaginary parts of the circulant matrix that keeps the frequencies in [-cutoff, cutoff)."""
    indices = torch.arange(size, device=device)
    frequencies = torch.arange(-min(cutoff, size // 2), min(cutoff, (size + 1) // 2), device=device)
    phase_indices = indices[:, None] * frequencies % size
    angles = phase_indices.to(torch.promote_types(dtype, torch.float32)) * (2 * math.pi / size)
    offsets = (indices[:, None] - indices) % size
    real_kernel = (angles.cos().sum(1) / size).to(dtype)
    imaginary_kernel = (angles.sin().sum(1) / size).to(dtype)
    return real_kernel[offsets], imaginary_kernel[offsets]


#: Cues that take `tau`, by their name in `tuner.cue`.
SPECTRAL_CUES: dict[str, Callable[..., Tensor]] = {
    "highpass": apply_highpass,
    "lowpass": apply_lowpass,
    "highpass_cross": apply_cross_highpass,
}
#: Cues that take only the image.
SPATIAL_CUES: dict[str, Callable[[Tensor], Tensor]] = {
    "gaussian": apply_gaussian_blur,
    "noise": apply_srm_filters,
    "zeros": torch.zeros_like,
    "image": torch.clone,
}
