import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lowlevel_seg.models.tuners import cues


def test_lowpass_supports_gradients_after_inference_mode():
    image = torch.rand(1, 3, 19, 23)
    with torch.inference_mode():
        cues.apply_lowpass(image, 0.9)  # Caches the matrices that the next call uses.
    (gradient,) = torch.autograd.grad(cues.apply_lowpass(image.requires_grad_(), 0.9).sum(), image)
    assert gradient.mean().item() == pytest.approx(1, abs=0.05)  # The filter preserves the mean.


@given(st.integers(3, 40), st.integers(3, 40), st.floats(0, 1))
def test_spectral_cues_match_numpy_fft(height, width, tau):
    image = np.random.default_rng(height * width).normal(size=(1, 3, height, width))
    cutoff = int(np.sqrt(height * width * tau) // 2)
    rows = slice(max(height // 2 - cutoff, 0), height // 2 + cutoff)
    columns = slice(max(width // 2 - cutoff, 0), width // 2 + cutoff)
    lowpass_mask = np.zeros((height, width))
    lowpass_mask[rows, columns] = 1
    for apply_filter, passband in ((cues.apply_lowpass, lowpass_mask), (cues.apply_highpass, 1 - lowpass_mask)):
        expected = np.abs(np.fft.ifft2(np.fft.fft2(image) * np.fft.ifftshift(passband)).real)
        np.testing.assert_allclose(apply_filter(torch.from_numpy(image), tau), expected, atol=1e-10)


def test_cross_highpass_removes_only_axis_aligned_high_frequencies():
    rows, columns = torch.meshgrid(torch.arange(64.0), torch.arange(64.0), indexing="ij")
    vertical_wave = torch.cos(2 * torch.pi * 24 * rows / 64).expand(1, 3, 64, 64)
    diagonal_wave = torch.cos(2 * torch.pi * 24 * (rows + columns) / 64).expand(1, 3, 64, 64)
    assert cues.apply_cross_highpass(vertical_wave, 0.25).max() < 1e-3
    torch.testing.assert_close(cues.apply_highpass(vertical_wave, 0.25), vertical_wave.abs(), atol=1e-3, rtol=0)
    torch.testing.assert_close(cues.apply_cross_highpass(diagonal_wave, 0.25), diagonal_wave.abs(), atol=1e-3, rtol=0)
