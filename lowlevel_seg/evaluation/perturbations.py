"""The perturbations of a robustness test. The JPEG, blur and noise levels are those of IMDLBenCo 0.1.45."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.errors import InputError

_MAX_JPEG_LENGTH = 65_500


class Perturbation(NamedTuple):
    """A function of an RGB image (H, W, 3), a level and a seed, and its levels from mildest to strongest."""

    apply: Callable[[UInt8Array, float, int], UInt8Array]
    levels: tuple[float, ...]


def _compress_jpeg(image: UInt8Array, quality: float, seed: int) -> UInt8Array:
    if max(image.shape) > _MAX_JPEG_LENGTH:
        raise InputError(
            f"perturbations=[jpeg] got an image of {image.shape[1]}x{image.shape[0]}, expected at most "
            f"{_MAX_JPEG_LENGTH} pixels per side. Remove that image or that perturbation."
        )
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, int(quality)])
    return np.ascontiguousarray(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1])


def _blur_gaussian(image: UInt8Array, kernel_size: float, seed: int) -> UInt8Array:
    return np.asarray(cv2.GaussianBlur(image, (int(kernel_size), int(kernel_size)), sigmaX=0))  # 0: OpenCV derives it


def _add_gaussian_noise(image: UInt8Array, variance: float, seed: int) -> UInt8Array:
    noisy = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    noisy *= math.sqrt(variance)
    noisy += image
    return np.rint(noisy, out=noisy).clip(0, 255, out=noisy).astype(np.uint8)


def _downscale_image(image: UInt8Array, scale: float, seed: int) -> UInt8Array:
    height, width = (max(1, round(scale * length)) for length in image.shape[:2])
    return np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


PERTURBATIONS: dict[str, Perturbation] = {
    "jpeg": Perturbation(_compress_jpeg, (100, 90, 80, 70, 60, 50)),
    "blur": Perturbation(_blur_gaussian, (3, 7, 11, 15, 19, 23)),
    "noise": Perturbation(_add_gaussian_noise, (3, 7, 11, 15, 19, 23)),
    "resize": Perturbation(_downscale_image, (0.75, 0.5, 0.25)),
}
