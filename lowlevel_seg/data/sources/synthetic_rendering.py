"""Renders synthetic images with their masks. The order of the RNG draws determines every stored synthetic result."""

import io
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.config.schema import Subject

FloatImage = NDArray[Any]  # (H, W, C), nominally from 0 to 1

_LINE_COUNT = 120
_POLYGON_VERTEX_COUNT = 120


def render_binary_scene(rng: Generator, size: int, subject: Subject) -> tuple[Image.Image, NDArray[np.bool_]]:
    """Render an RGB image with one foreground region of `subject`, and its bool mask (size, size)."""
    mask = _generate_blob_mask(rng, size)
    foreground, background = _LAYER_RENDERERS[subject](rng, size)
    alpha = _apply_blur(mask.astype(np.float32), size / 300)[..., None]
    image = alpha * foreground + (1 - alpha) * background
    return Image.fromarray(_to_uint8(image)), mask


def render_street_scene(rng: Generator, size: int, class_count: int) -> tuple[Image.Image, NDArray[np.uint8]]:
    """Render a horizon and three objects, colored by class, under rain streaks, and the class ids (size, size)."""
    sky_class, ground_class, *object_classes = rng.integers(class_count, size=5)
    labels = np.full((size, size), sky_class, np.uint8)
    horizon_row = int(size * rng.uniform(0.3, 0.7))
    labels[horizon_row:] = ground_class
    for object_class in object_classes:
        object_mask = _generate_blob_mask(rng, size)
        horizontal_offset = rng.integers(size)
        labels[np.roll(object_mask, horizontal_offset, 1)] = object_class
    base_colors = np.random.default_rng(0).uniform(0.1, 0.9, (class_count, 3))  # the same in every sample
    class_colors = base_colors + rng.normal(0, 0.02, (class_count, 3))
    rain = _generate_oriented_noise(rng, size, rng.uniform(70, 110), 0.006)
    image = _apply_blur(class_colors[labels], size / 200) + 0.25 * (rain - 0.5)
    return Image.fromarray(_to_uint8(image)), labels


def _render_camouflage_layers(rng: Generator, size: int) -> tuple[FloatImage, FloatImage]:
    """Render two textures with the same colors, and different orientations and scales."""
    dark_color = rng.uniform(0.05, 0.35, 3)
    light_color = rng.uniform(0.5, 0.9, 3)
    background_angle = rng.uniform(0, 180)
    background_scale = rng.uniform(0.006, 0.012)
    foreground_angle = background_angle + rng.uniform(50, 130)
    foreground_scale = background_scale * rng.uniform(0.5, 0.8)
    foreground_noise = _generate_oriented_noise(rng, size, foreground_angle, foreground_scale)
    background_noise = _generate_oriented_noise(rng, size, background_angle, background_scale)
    color_range = light_color - dark_color
    return dark_color + foreground_noise * color_range, dark_color + background_noise * color_range


def _render_shadow_layers(rng: Generator, size: int) -> tuple[FloatImage, FloatImage]:
    """Render the foreground as a darker, bluer copy of the background."""
    background = 0.25 + 0.75 * _generate_texture(rng, size)
    foreground = background * rng.uniform(0.35, 0.6) * np.array([0.9, 0.97, 1.1])
    return foreground, background


def _render_defocus_layers(rng: Generator, size: int) -> tuple[FloatImage, FloatImage]:
    """Render a sharp foreground and a blurred background."""
    foreground = _generate_texture(rng, size)
    background = _generate_texture(rng, size)
    return foreground, _apply_blur(background, size * rng.uniform(0.008, 0.02))


def _render_forgery_layers(rng: Generator, size: int) -> tuple[FloatImage, FloatImage]:
    """Render a foreground with sensor noise and a background with JPEG artifacts."""
    background = Image.fromarray(_to_uint8(_generate_texture(rng, size)))
    jpeg_buffer = io.BytesIO()
    background.save(jpeg_buffer, "JPEG", quality=int(rng.integers(40, 80)))
    foreground = _generate_texture(rng, size)
    noise = rng.normal(0, rng.uniform(0.03, 0.06), (size, size, 3))
    return foreground + noise, np.asarray(Image.open(jpeg_buffer)) / 255


def _render_object_layers(rng: Generator, size: int) -> tuple[FloatImage, FloatImage]:
    """Render a red-tinted foreground and an untinted background."""
    foreground = _generate_texture(rng, size) * np.array([1.3, 0.6, 0.6])
    return foreground, _generate_texture(rng, size)


#: Each returns the foreground layer and the background layer.
_LAYER_RENDERERS: dict[Subject, Callable[[Generator, int], tuple[FloatImage, FloatImage]]] = {
    "camouflage": _render_camouflage_layers,
    "shadow": _render_shadow_layers,
    "defocus": _render_defocus_layers,
    "forgery": _render_forgery_layers,
    "object": _render_object_layers,
}


def _generate_blob_mask(rng: Generator, size: int) -> NDArray[np.bool_]:
    """Generate a filled circle whose radius is perturbed by five harmonics."""
    angles = np.linspace(0, 2 * np.pi, _POLYGON_VERTEX_COUNT, endpoint=False)
    perturbation = np.zeros_like(angles)
    for frequency in range(2, 7):
        amplitude = rng.uniform(0, 0.4 / frequency)
        phase = rng.uniform(0, 7)
        perturbation += amplitude * np.cos(frequency * angles + phase)
    radius = rng.uniform(0.16, 0.3) * (1 + perturbation)
    center = rng.uniform(0.3, 0.7, (2, 1))
    vertices = (center + radius * np.stack([np.cos(angles), np.sin(angles)])) * size
    return cv2.fillPoly(np.zeros((size, size), np.uint8), [vertices.T.round().astype(np.int32)], (1,)) > 0


def _generate_oriented_noise(rng: Generator, size: int, angle: float, scale: float) -> FloatImage:
    """Generate noise (size, size, 1) elongated along `angle` degrees. `scale` is its width as a fraction of `size`."""
    padded_size = 3 * size // 2  # exceeds the diagonal, so that rotation leaves no empty corners
    noise = rng.standard_normal((padded_size, padded_size), np.float32)
    elongated = cv2.GaussianBlur(noise, (0, 0), 3 * scale * size, None, scale * size)
    transform = cv2.getRotationMatrix2D((padded_size / 2, padded_size / 2), angle, 1).astype(np.float64)
    transform[:, 2] -= (padded_size - size) / 2
    rotated = cv2.warpAffine(elongated, transform, (size, size))
    return 0.5 + 0.5 * np.tanh(rotated / rotated.std())[..., None]


def _generate_texture(rng: Generator, size: int) -> FloatImage:
    """Generate a low-frequency color field with sharp lines and dots on it."""
    base_color = rng.uniform(0.25, 0.75, 3)
    color_grid = base_color + rng.normal(0, 0.1, (5, 5, 3))
    image = _to_uint8(cv2.resize(color_grid, (size, size), interpolation=cv2.INTER_CUBIC))
    for _ in range(_LINE_COUNT):
        color = _to_uint8(base_color + rng.normal(0, 0.18) + rng.normal(0, 0.06, 3)).tolist()
        start = rng.integers(0, size, 2)
        length_scale = size * rng.choice([0.002, 0.06])
        end = start + rng.normal(0, length_scale, 2).astype(int)
        thickness = 1 + int(rng.integers(1 + size // 25))
        cv2.line(image, start.tolist(), end.tolist(), color, thickness, cv2.LINE_AA)
    return image / 255 + rng.normal(0, 0.012, (size, size, 1))


def _apply_blur(image: FloatImage, sigma: float) -> FloatImage:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _to_uint8(image: FloatImage) -> NDArray[np.uint8]:
    return np.rint(image.clip(0, 1) * 255).astype(np.uint8)
