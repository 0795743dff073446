"""Runs the served models on uploaded files, and encodes the results. It is independent of the web framework."""

import io
import json
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.config.schema import ServeConfig
from lowlevel_seg.data.io.decoding import read_header
from lowlevel_seg.data.io.images import read_image
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.engine import Engine
from lowlevel_seg.inference.output_writer import downscale_for_overlay
from lowlevel_seg.inference.pipeline import InferencePipeline, LazyPrediction
from lowlevel_seg.inference.regions import ImageRegions, Region, build_coco_document, extract_label_regions
from lowlevel_seg.task_types import TaskType
from lowlevel_seg.task_types.base import DEFAULT_THRESHOLD
from lowlevel_seg.visualization.legend import append_legend

_WINDOW_BATCH_SIZE = 4


class UploadPrediction(NamedTuple):
    """One model's output for one upload, from which any threshold's result follows without running the model."""

    file_name: str
    preview: Image.Image  # the image, downscaled for the overlay
    task_type: TaskType
    get_probabilities: LazyPrediction  # A binary model's holds only a map at the network's resolution.


class Segmentation:
    """A prediction at one threshold, in the forms that `predict` writes."""

    def __init__(self, prediction: UploadPrediction, threshold: float, min_area: int) -> None:
        self._prediction = prediction
        self._task_type = prediction.task_type
        self._min_area = min_area
        self._probabilities = prediction.get_probabilities()
        self.labels: NDArray[Any] = self._task_type.probabilities_to_labels(self._probabilities, threshold)

    @cached_property
    def regions(self) -> list[Region]:
        """The connected regions of at least `min_area` pixels."""
        return extract_label_regions(self.labels, self._probabilities, self._task_type, self._min_area)

    def get_overlay_color(self, class_id: int) -> list[int]:
        """Return the RGB color in which the overlay shows a class on a gray image."""
        labels = np.full((1, 1), class_id, self.labels.dtype)
        return np.asarray(self._task_type.draw_overlay(Image.new("RGB", (1, 1), "gray"), labels))[0, 0].tolist()

    def encode_mask(self) -> bytes:
        """Return a PNG at the image's size: 0 or 255 from a binary model, and class IDs from a multi-class one."""
        return _encode_png(Image.fromarray(self._task_type.labels_to_prediction(self.labels)))

    def encode_overlay(self) -> bytes:
        """Return a PNG of the labels over the downscaled image."""
        overlay = self._task_type.draw_overlay(self._prediction.preview, self.labels)
        return _encode_png(append_legend(overlay, self._task_type.create_overlay_legend([self.labels])))

    def encode_regions(self) -> bytes:
        """Return the regions as COCO JSON."""
        height, width = self.labels.shape
        image = ImageRegions(self._prediction.file_name, width, height, self.regions)
        return json.dumps(build_coco_document([image], self._task_type.region_classes.values())).encode()


class PredictionService:
    """The loaded models and the limits on uploads. It is safe to call from any thread."""

    def __init__(self, engines: Mapping[str, Engine], config: ServeConfig) -> None:
        self.engines = dict(engines)
        self.config = config
        self._lock = threading.Lock()  # Decoding and running one image at a time bounds their memory.

    def get_default_threshold(self, model_name: str) -> float:
        """Return the threshold that training selected for the model, or else 0.5."""
        threshold = self.engines[model_name].threshold
        return DEFAULT_THRESHOLD if threshold is None else threshold

    def predict_upload(self, path: Path, file_name: str, model_names: Iterable[str]) -> dict[str, UploadPrediction]:
        """Run the named models on the upload at `path`, which the user knows as `file_name`.

        Raises:
            InputError: If the file is unreadable, or its image is too large.
        """
        engines = {name: self.engines[name] for name in model_names}
        pipeline = InferencePipeline(engines)
        with self._lock:
            image = self._read_upload(path, file_name)
            inputs = [pipeline.preprocess_image(image, tile=None)]
            ((_, predictions),) = pipeline.predict_images(inputs, _WINDOW_BATCH_SIZE, flip=False)
            preview = downscale_for_overlay(image)
        return {
            name: UploadPrediction(file_name, preview, engine.task_type, predictions[name])
            for name, engine in engines.items()
        }

    def _read_upload(self, path: Path, file_name: str) -> Image.Image:
        try:
            width, height = read_header(path).oriented_size
            if width * height > self.config.max_megapixels * 10**6:
                raise InputError(
                    f"{file_name} is {width}x{height}, over max_megapixels={self.config.max_megapixels:g}. "
                    "Downscale it, or start serve with a higher limit."
                )
            return read_image(path, self.config.bit_depth)
        except InputError as error:
            raise InputError(str(error).replace(str(path), file_name)) from error


def _encode_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
