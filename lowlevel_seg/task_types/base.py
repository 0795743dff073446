"""The interface of a task type. Importing it does not import torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.data.io.binary_masks import Mask
from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.errors import InputError
from lowlevel_seg.metrics.functional.suite import MetricSuite
from lowlevel_seg.visualization.legend import LegendEntry

if TYPE_CHECKING:
    from torch import Tensor

    from lowlevel_seg.data.transforms import Transform, TransformOptions
    from lowlevel_seg.inference.torch_engine import TorchEngine

DEFAULT_THRESHOLD = 0.5


class TaskType(ABC):
    """Owns mask reading, transforms, the activation, metrics and rendering for one kind of label.

    Its methods convert between three forms of a model's output for one image:

    | Form | Binary | Multi-class |
    |---|---|---|
    | probabilities | float32 (H, W) | float32 (classes, H, W) |
    | prediction, as `predict` writes it | uint8 (H, W), from 0 to 255 | uint8 (H, W) of class IDs |
    | labels | bool (H, W) | uint8 (H, W) of class IDs |
    """

    name: ClassVar[str]
    #: True if the network gets the whole image resized; False if it gets windows at the image's own scale.
    resizes_images: ClassVar[bool]
    #: True if training images without a mask are unlabelled data, and not an error.
    accepts_unlabelled: ClassVar[bool]
    has_auxiliary_head: ClassVar[bool]
    #: True if BatchNorm statistics are shared between GPUs, as in U2PL's recipe with its batches of two.
    syncs_batchnorm: ClassVar[bool]
    supports_cuda_graph: ClassVar[bool]
    #: The label that a threshold selects, or None if labels are the argmax.
    foreground_label: ClassVar[int | None]

    @property
    @abstractmethod
    def classes(self) -> ClassConfig | None:
        """The class table that model files store, or None for a binary task."""

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names in the class table. Empty for a binary task."""
        return self.classes.names if self.classes else ()

    @property
    @abstractmethod
    def background_label(self) -> int | None:
        """The label of pixels that show no object, if there is one."""

    @property
    @abstractmethod
    def summary_columns(self) -> list[str]:
        """The CSV column of each value of `summarize_prediction`."""

    @property
    @abstractmethod
    def region_classes(self) -> dict[int, str]:
        """The name of each label that forms regions, which is every one but the background."""

    @property
    @abstractmethod
    def decoder_arguments(self) -> dict[str, int]:
        """The keyword arguments that give a decoder this task type's output channels."""

    @abstractmethod
    def read_mask(self, path: Path, invert: bool, tolerant: bool) -> Mask:
        """Read a mask file. With `tolerant`, an ambiguous mask is a recorded defect and not an `InputError`."""

    @abstractmethod
    def create_transform(self, options: "TransformOptions") -> "Transform":
        """Create the random transform of training samples."""

    @abstractmethod
    def create_input(self, image: Image.Image, size: int) -> UInt8Array:
        """Return one network input (size, size, 3) that represents `image`."""

    @abstractmethod
    def activate(self, logits: "Tensor") -> "Tensor":
        """Convert logits (B, C, H, W) to a batch of probabilities."""

    @abstractmethod
    def predict_probabilities(self, engine: "TorchEngine", images: Sequence[UInt8Array]) -> list[NDArray[Any]]:
        """Return the probabilities of each decoded evaluation image (H, W, 3)."""

    @abstractmethod
    def predict_for_scoring(self, engine: "TorchEngine", images: Sequence[UInt8Array]) -> list[NDArray[Any]]:
        """Return, for each decoded evaluation image (H, W, 3), the input of a `Scorer` with `logits=True`."""

    def build_metric_suite(self, metrics: Sequence[str], stretch: bool) -> MetricSuite:
        """Build the suite of `metrics` under both protocols."""
        return MetricSuite(metrics, stretch=stretch, classes=self.class_names)

    @abstractmethod
    def get_class_probabilities(self, probabilities: NDArray[Any], class_id: int) -> NDArray[Any]:
        """Return the probabilities (H, W) of one of `region_classes`."""

    @abstractmethod
    def to_python_result(self, probabilities: NDArray[Any]) -> NDArray[Any]:
        """Convert probabilities to what `Predictor.predict` returns."""

    @abstractmethod
    def probabilities_to_prediction(self, probabilities: NDArray[Any]) -> UInt8Array:
        """Convert probabilities to a prediction."""

    @abstractmethod
    def labels_to_prediction(self, labels: NDArray[Any]) -> UInt8Array:
        """Convert labels, such as refinement's, to a prediction."""

    @abstractmethod
    def prediction_to_labels(self, prediction: UInt8Array, threshold: float = DEFAULT_THRESHOLD) -> NDArray[Any]:
        """Convert a prediction to labels. Only a binary task type uses `threshold`."""

    def probabilities_to_labels(self, probabilities: NDArray[Any], threshold: float) -> NDArray[Any]:
        """Convert probabilities to the labels of their prediction."""
        return self.prediction_to_labels(self.probabilities_to_prediction(probabilities), threshold)

    @abstractmethod
    def summarize_prediction(self, prediction: UInt8Array, labels: NDArray[Any]) -> list[float]:
        """Describe a prediction and its final labels, for `predict`'s CSV file."""

    @abstractmethod
    def resize_prediction(self, prediction: UInt8Array, shape: tuple[int, ...]) -> UInt8Array:
        """Resize a prediction to `shape` (H, W)."""

    @abstractmethod
    def draw_prediction(self, prediction: UInt8Array) -> Image.Image:
        """Render a prediction for display."""

    def draw_labels(self, labels: NDArray[Any]) -> Image.Image:
        """Render labels for display."""
        return self.draw_prediction(self.labels_to_prediction(labels))

    @abstractmethod
    def draw_overlay(self, image: Image.Image, labels: NDArray[Any]) -> Image.Image:
        """Blend `labels`, of any resolution, over `image`."""

    @abstractmethod
    def create_legend(self, label_maps: Iterable[NDArray[Any]]) -> list[LegendEntry]:
        """List the colors that `draw_labels` gives to the classes in `label_maps`. Empty for a binary task."""

    @abstractmethod
    def create_overlay_legend(self, label_maps: Iterable[NDArray[Any]] | None = None) -> list[LegendEntry]:
        """List the colors of `draw_overlay` for the classes in `label_maps`, or for all. Empty for a binary task."""


def validate_finite(output: NDArray[Any]) -> NDArray[Any]:
    """Return a model's `output`, or raise `InputError` if it has NaN or infinity."""
    if not np.isfinite(output).all():
        raise InputError("The model's output is not finite: its training diverged. Train with a lower lr.")
    return output
