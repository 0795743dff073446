"""Several classes, on windows of images at their own scale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.io.binary_masks import Mask
from lowlevel_seg.data.io.class_masks import read_class_mask
from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.inference.sliding_window import compute_class_ids, pad_to_window, predict_sliding_window
from lowlevel_seg.resize import resize_mask
from lowlevel_seg.task_types.base import DEFAULT_THRESHOLD, TaskType, validate_finite
from lowlevel_seg.visualization.legend import LegendEntry
from lowlevel_seg.visualization.palette import (
    colorize_labels,
    create_class_legend,
    draw_class_overlay,
    find_background_class,
)

if TYPE_CHECKING:
    from torch import Tensor

    from lowlevel_seg.data.transforms import Transform, TransformOptions
    from lowlevel_seg.inference.torch_engine import TorchEngine


@dataclass(frozen=True)
class MulticlassTaskType(TaskType):
    """One logit per class and pixel, under a softmax."""

    class_config: ClassConfig

    name = "multiclass"
    resizes_images = False
    accepts_unlabelled = True
    has_auxiliary_head = True
    syncs_batchnorm = True
    supports_cuda_graph = False  # The shapes in U2PL's losses depend on the data.
    foreground_label = None

    @property
    def classes(self) -> ClassConfig:
        return self.class_config

    @property
    def background_label(self) -> int | None:
        return find_background_class(self.classes)

    @property
    def summary_columns(self) -> list[str]:
        return [f"share/{name}" for name in self.class_names]

    @property
    def region_classes(self) -> dict[int, str]:
        background_label = self.background_label
        return {class_id: name for class_id, name in enumerate(self.class_names) if class_id != background_label}

    @property
    def decoder_arguments(self) -> dict[str, int]:
        return {"classes": len(self.class_names)}

    def read_mask(self, path: Path, invert: bool, tolerant: bool) -> Mask:
        return read_class_mask(path, self.classes)

    def create_transform(self, options: "TransformOptions") -> "Transform":
        from lowlevel_seg.data.transforms import RandomScaleCrop  # Imports torch, which only training needs.

        return RandomScaleCrop(round(options.crop * options.size), options.seed, options.jitter)

    def create_input(self, image: Image.Image, size: int) -> UInt8Array:
        pixels = pad_to_window(np.asarray(image), size)
        top = (pixels.shape[0] - size) // 2
        left = (pixels.shape[1] - size) // 2
        return pixels[top : top + size, left : left + size].copy()

    def activate(self, logits: "Tensor") -> "Tensor":
        return logits.softmax(1)

    def predict_probabilities(self, engine: "TorchEngine", images: Sequence[UInt8Array]) -> list[NDArray[Any]]:
        return [predict_sliding_window(engine, image, len(images)) for image in images]

    def predict_for_scoring(self, engine: "TorchEngine", images: Sequence[UInt8Array]) -> list[NDArray[Any]]:
        # A generator keeps only one image's probabilities in memory.
        probability_maps = (predict_sliding_window(engine, image, len(images)) for image in images)
        return [compute_class_ids(validate_finite(probabilities)) for probabilities in probability_maps]

    def get_class_probabilities(self, probabilities: NDArray[Any], class_id: int) -> NDArray[Any]:
        return probabilities[class_id]

    def to_python_result(self, probabilities: NDArray[Any]) -> NDArray[Any]:
        return compute_class_ids(probabilities)

    def probabilities_to_prediction(self, probabilities: NDArray[Any]) -> UInt8Array:
        return compute_class_ids(probabilities)

    def labels_to_prediction(self, labels: NDArray[Any]) -> UInt8Array:
        return labels

    def prediction_to_labels(self, prediction: UInt8Array, threshold: float = DEFAULT_THRESHOLD) -> NDArray[Any]:
        return prediction

    def summarize_prediction(self, prediction: UInt8Array, labels: NDArray[Any]) -> list[float]:
        return [round(count / labels.size, 6) for count in _count_pixels(labels)[: len(self.class_names)]]

    def resize_prediction(self, prediction: UInt8Array, shape: tuple[int, ...]) -> UInt8Array:
        return resize_mask(prediction, shape)

    def draw_prediction(self, prediction: UInt8Array) -> Image.Image:
        return colorize_labels(prediction, self.classes)

    def draw_overlay(self, image: Image.Image, labels: NDArray[Any]) -> Image.Image:
        return draw_class_overlay(image, labels, self.classes)

    def create_legend(self, label_maps: Iterable[NDArray[Any]]) -> list[LegendEntry]:
        return create_class_legend(_find_class_ids(label_maps), self.classes)

    def create_overlay_legend(self, label_maps: Iterable[NDArray[Any]] | None = None) -> list[LegendEntry]:
        class_ids = {*self.region_classes, IGNORE_INDEX}
        if label_maps is not None:
            class_ids &= _find_class_ids(label_maps)
        return create_class_legend(class_ids, self.classes)


def _count_pixels(labels: UInt8Array) -> list[int]:
    """Count each of the 256 values. NumPy's `bincount` would first copy `labels` to 64 bits."""
    return Image.fromarray(labels).histogram()


def _find_class_ids(label_maps: Iterable[UInt8Array]) -> set[int]:
    return {class_id for labels in label_maps for class_id, count in enumerate(_count_pixels(labels)) if count}
