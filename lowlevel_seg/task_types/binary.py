"""Foreground against background, on images that are resized to the network's input size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.data.io.binary_masks import Mask, read_binary_mask
from lowlevel_seg.data.io.images import UInt8Array, resize_to_square
from lowlevel_seg.resize import quantize_probabilities, resize_bilinear
from lowlevel_seg.task_types.base import DEFAULT_THRESHOLD, TaskType, validate_finite
from lowlevel_seg.visualization.image_grid import draw_mask_overlay
from lowlevel_seg.visualization.legend import LegendEntry

if TYPE_CHECKING:
    from torch import Tensor

    from lowlevel_seg.data.transforms import Transform, TransformOptions
    from lowlevel_seg.inference.torch_engine import TorchEngine


@dataclass(frozen=True)
class BinaryTaskType(TaskType):
    """One logit per pixel, under a sigmoid."""

    name = "binary"
    resizes_images = True
    accepts_unlabelled = False
    has_auxiliary_head = False
    syncs_batchnorm = False
    supports_cuda_graph = True
    foreground_label = 1

    @property
    def classes(self) -> None:
        return None

    @property
    def background_label(self) -> int:
        return 0

    @property
    def summary_columns(self) -> list[str]:
        return ["foreground_share", "peak"]

    @property
    def region_classes(self) -> dict[int, str]:
        return {1: "foreground"}

    @property
    def decoder_arguments(self) -> dict[str, int]:
        return {}

    def read_mask(self, path: Path, invert: bool, tolerant: bool) -> Mask:
        return read_binary_mask(path, invert, tolerant)

    def create_transform(self, options: "TransformOptions") -> "Transform":
        from lowlevel_seg.data.transforms import RandomResizedCrop  # Imports torch, which only training needs.

        return RandomResizedCrop(options.crop, options.jitter)

    def create_input(self, image: Image.Image, size: int) -> UInt8Array:
        return resize_to_square(image, size)

    def activate(self, logits: "Tensor") -> "Tensor":
        return logits[:, 0].sigmoid()

    def predict_probabilities(self, engine: "TorchEngine", images: Sequence[UInt8Array]) -> list[NDArray[Any]]:
        return list(engine(np.stack(images)))

    def predict_for_scoring(self, engine: "TorchEngine", images: Sequence[UInt8Array]) -> list[NDArray[Any]]:
        logits = engine.compute_logits(np.stack(images))
        return list(validate_finite(logits.numpy(force=True)))

    def get_class_probabilities(self, probabilities: NDArray[Any], class_id: int) -> NDArray[Any]:
        return probabilities

    def to_python_result(self, probabilities: NDArray[Any]) -> NDArray[Any]:
        return np.require(probabilities, requirements="W")

    def probabilities_to_prediction(self, probabilities: NDArray[Any]) -> UInt8Array:
        return quantize_probabilities(probabilities)

    def labels_to_prediction(self, labels: NDArray[Any]) -> UInt8Array:
        return labels * np.uint8(255)

    def prediction_to_labels(self, prediction: UInt8Array, threshold: float = DEFAULT_THRESHOLD) -> NDArray[Any]:
        return prediction > int(255 * threshold)

    def summarize_prediction(self, prediction: UInt8Array, labels: NDArray[Any]) -> list[float]:
        return [round(int(np.count_nonzero(labels)) / labels.size, 6), round(int(prediction.max()) / 255, 3)]

    def resize_prediction(self, prediction: UInt8Array, shape: tuple[int, ...]) -> UInt8Array:
        return resize_bilinear(prediction, shape)

    def draw_prediction(self, prediction: UInt8Array) -> Image.Image:
        return Image.fromarray(prediction)

    def draw_overlay(self, image: Image.Image, labels: NDArray[Any]) -> Image.Image:
        return draw_mask_overlay(image, labels)

    def create_legend(self, label_maps: Iterable[NDArray[Any]]) -> list[LegendEntry]:
        return []

    def create_overlay_legend(self, label_maps: Iterable[NDArray[Any]] | None = None) -> list[LegendEntry]:
        return []
