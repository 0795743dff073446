"""Random transforms of training samples. All randomness derives from the `SampleRequest`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as F

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.io.images import PADDING_VALUE
from lowlevel_seg.data.sampling import SampleRequest

ImageAndMask = tuple[NDArray[Any], NDArray[Any]]  # (H, W, 3) and (H, W)

_HUE_FRACTION = 0.2  # of `jitter`; the hue range is 1
_SCALE_RANGE = (0.5, 2.0)


class TransformOptions(NamedTuple):
    """The config values that a task type builds its transform from."""

    size: int
    seed: int = 0
    crop: float = 1
    jitter: float = 0


class Transform(ABC):
    """Augments the samples of one request: a labelled one, and in semi-supervised training an unlabelled one."""

    @property
    @abstractmethod
    def is_cpu_intensive(self) -> bool:
        """Whether it takes longer than a GPU's training step, and so needs worker processes."""

    @abstractmethod
    def __call__(self, samples: Sequence[ImageAndMask], request: SampleRequest) -> list[ImageAndMask]:
        """Return one augmented image and mask for each of `samples`."""


@dataclass(frozen=True)
class RandomResizedCrop(Transform):
    """Crops, jitters and flips a square image and its binary mask. With `jitter=0`, nothing is resampled."""

    crop: float = 1  # the crop's size, as a fraction of the image's
    jitter: float = 0  # the maximum relative change of scale and color

    @property
    def is_cpu_intensive(self) -> bool:
        return self.jitter > 0

    def __call__(self, samples: Sequence[ImageAndMask], request: SampleRequest) -> list[ImageAndMask]:
        return [self._transform_arrays(image, mask, request) for image, mask in samples]

    def transform_tensors(self, image: Tensor, mask: Tensor, request: SampleRequest) -> tuple[Tensor, Tensor]:
        """Apply the transform to an image (S, S, 3) and a mask (S, S) on any device."""
        image, mask = self._crop_and_jitter(image, mask, request)
        return (image.flip(1), mask.flip(1)) if request.flip else (image, mask)

    def _transform_arrays(self, image: NDArray[Any], mask: NDArray[Any], request: SampleRequest) -> ImageAndMask:
        if self.crop < 1 or self.jitter:  # Otherwise the copies to tensors would be wasted.
            image_tensor, mask_tensor = self._crop_and_jitter(torch.tensor(image), torch.tensor(mask), request)
            image = image_tensor.numpy()
            mask = mask_tensor.numpy()
        return (cv2.flip(image, 1), mask[:, ::-1]) if request.flip else (image, mask)

    def _crop_and_jitter(self, image: Tensor, mask: Tensor, request: SampleRequest) -> tuple[Tensor, Tensor]:
        output_shape = [round(self.crop * len(image))] * 2
        window = tuple(map(self._compute_slice, mask.shape, request.crop_offset, request.scale_jitter))
        if not self.jitter:
            return image[window], mask[window]
        image = F.resize(image[window].permute(2, 0, 1), output_shape, InterpolationMode.BICUBIC)
        image = _jitter_colors(image, self.jitter, request.color_jitter)
        return image.permute(1, 2, 0), _resize_binary_mask(mask[window], output_shape)

    def _compute_slice(self, image_length: int, offset: float, scale_jitter: float) -> slice:
        length = min(image_length, round(self.crop * image_length * math.exp(self.jitter * scale_jitter)))
        start = int(offset * (image_length - length + 1))
        return slice(start, start + length)


@dataclass(frozen=True)
class RandomScaleCrop(Transform):
    """Takes a crop of `size` pixels from a randomly scaled image. Outside the image, the mask is `IGNORE_INDEX`."""

    size: int
    seed: int
    jitter: float = 0  # the maximum relative change of color

    @property
    def is_cpu_intensive(self) -> bool:
        return True

    def __call__(self, samples: Sequence[ImageAndMask], request: SampleRequest) -> list[ImageAndMask]:
        rng = np.random.default_rng([self.seed, request.epoch, request.sample_index])
        crops = [self._warp_sample(image, mask, request.flip, rng) for image, mask in samples]
        if not self.jitter:
            return crops
        return [(self._jitter_array(image, request), mask) for image, mask in crops]

    def _jitter_array(self, image: NDArray[Any], request: SampleRequest) -> NDArray[Any]:
        channels_first = torch.from_numpy(image).permute(2, 0, 1)
        return _jitter_colors(channels_first, self.jitter, request.color_jitter).permute(1, 2, 0).numpy()

    def _warp_sample(
        self, image: NDArray[Any], mask: NDArray[Any], flip: bool, rng: np.random.Generator
    ) -> ImageAndMask:
        """Scale and crop in one affine warp, so that only the crop's pixels are computed."""
        scale = rng.uniform(*_SCALE_RANGE)
        max_offsets = np.array(mask.shape[::-1]) * scale - self.size  # negative if the image is smaller than the crop
        left, top = (rng.random(2) * max_offsets + 0.5) / scale - 0.5
        x_coefficients = [-1 / scale, 0, left + (self.size - 1) / scale] if flip else [1 / scale, 0, left]
        crop_to_image = np.array([x_coefficients, [0, 1 / scale, top]])

        def warp_array(pixels: NDArray[Any], interpolation: int, border_value: int) -> NDArray[Any]:
            flags = interpolation | cv2.WARP_INVERSE_MAP
            shape = (self.size, self.size)
            return cv2.warpAffine(pixels, crop_to_image, shape, flags=flags, borderValue=(border_value,) * 3)

        return warp_array(image, cv2.INTER_LINEAR, PADDING_VALUE), warp_array(mask, cv2.INTER_NEAREST, IGNORE_INDEX)


def _jitter_colors(image: Tensor, jitter: float, factors: Sequence[float]) -> Tensor:
    brightness, contrast, saturation, hue = (jitter * factor for factor in factors)
    image = F.adjust_brightness(image, 1 + brightness)
    image = F.adjust_contrast(image, 1 + contrast)
    image = F.adjust_saturation(image, 1 + saturation)
    return F.adjust_hue(image, _HUE_FRACTION * hue)


def _resize_binary_mask(mask: Tensor, shape: list[int]) -> Tensor:
    """Resize a bool mask (H, W), or a uint8 one of 0, 1 and `IGNORE_INDEX`, keeping its dtype."""
    if mask.dtype == torch.bool:
        return F.resize(mask[None].float(), shape, antialias=False)[0] > 0.5
    foreground, void = F.resize(torch.stack([mask == 1, mask == IGNORE_INDEX]).float(), shape, antialias=False)
    background = 1 - foreground - void
    return (foreground > background).to(torch.uint8).masked_fill(void > 0.5, IGNORE_INDEX)
