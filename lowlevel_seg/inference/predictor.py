"""The objects that `lowlevel_seg.load` returns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, Generic, TypedDict, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from lowlevel_seg.data.io.images import ImageInput, is_image_collection, to_rgb_image
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.engine import Engine
from lowlevel_seg.inference.pipeline import InferencePipeline, LazyPrediction
from lowlevel_seg.inference.regions import Region, extract_regions
from lowlevel_seg.inference.thresholds import Threshold, resolve_thresholds
from lowlevel_seg.task_types import TaskType

Result = TypeVar("Result")
Regions = TypeVar("Regions")


class PredictionOptions(TypedDict, total=False):
    """The keyword arguments that `predict`, `predict_regions` and `probabilities` share."""

    flip: bool
    tile: int | None
    batch_size: int
    bit_depth: int | None


class _BasePredictor(Generic[Result, Regions]):
    def __init__(self, engines: Mapping[str, Engine]) -> None:
        self._pipeline = InferencePipeline(engines)

    @overload
    def predict(  # type: ignore[overload-overlap]
        self, photos: ImageInput, *, threshold: Threshold | None = ..., **options: Unpack[PredictionOptions]
    ) -> Result: ...
    @overload
    def predict(
        self, photos: Iterable[Any], *, threshold: Threshold | None = ..., **options: Unpack[PredictionOptions]
    ) -> list[Result]: ...
    def predict(self, photos: Any, *, threshold: Threshold | None = None, **options: Unpack[PredictionOptions]) -> Any:
        """Segment one image, or each image of an iterable.

        Args:
            photos: A path, an image file's bytes, a binary file object, a Pillow image, a uint8 or uint16 RGB array
                (H, W, 3), or a tensor (3, H, W) of uint8 or of floats from 0 to 1. Or any iterable of those, such as
                a list, a generator or a batch with a leading dimension.
            threshold: Makes a binary model return masks. "best" is the one that training selected.
            **options: `flip` averages with the prediction for the horizontally flipped image. `tile` runs a binary
                model on overlapping tiles of that many pixels. `batch_size` defaults to 4. `bit_depth` is that of
                uint16 arrays, and of 16-bit files that state none.

        Returns:
            For each image, at its own resolution: from a binary model, float32 foreground probabilities (H, W), or
            with `threshold` a bool mask (H, W); from a multi-class one, uint8 class IDs (H, W). Several models give a
            dictionary of these by model name, and an iterable gives a list.

        Raises:
            InputError: An image is unreadable, or an option is invalid.
        """

        def convert(probabilities: NDArray[Any], task_type: TaskType, model_threshold: float) -> NDArray[Any]:
            if threshold is None:
                return task_type.to_python_result(probabilities)
            return task_type.probabilities_to_labels(probabilities, model_threshold)

        return self._map_predictions(convert, photos, threshold, options)

    @overload
    def predict_regions(  # type: ignore[overload-overlap]
        self,
        photos: ImageInput,
        threshold: Threshold | None = ...,
        min_area: int = ...,
        **options: Unpack[PredictionOptions],
    ) -> Regions: ...
    @overload
    def predict_regions(
        self,
        photos: Iterable[Any],
        threshold: Threshold | None = ...,
        min_area: int = ...,
        **options: Unpack[PredictionOptions],
    ) -> list[Regions]: ...
    def predict_regions(
        self, photos: Any, threshold: Threshold | None = None, min_area: int = 1, **options: Unpack[PredictionOptions]
    ) -> Any:
        """Find the connected regions that the `predict` command writes to `regions`.

        Args:
            photos: As for `predict`.
            threshold: On a binary model's probabilities: a number, "best", or None for 0.5.
            min_area: Regions of fewer pixels are omitted.
            **options: As for `predict`.

        Returns:
            For each image, a list of `Region`, largest first. Several models give a dictionary of these by model name.

        Raises:
            InputError: An image is unreadable or has too many regions, or an option is invalid.
        """
        min_area = _parse_integer("min_area", min_area, 0)

        def convert(probabilities: NDArray[Any], task_type: TaskType, model_threshold: float) -> list[Region]:
            return extract_regions(probabilities, task_type, model_threshold, min_area)

        return self._map_predictions(convert, photos, threshold, options)

    def _map_predictions(
        self,
        convert: Callable[[NDArray[Any], TaskType, float], object],
        images: Any,
        threshold: Threshold | None,
        options: PredictionOptions,
    ) -> Any:
        """Apply `convert` to each model's probabilities, task type and threshold, for one image or for several."""
        engines = self._pipeline.engines
        thresholds = resolve_thresholds(engines, threshold)
        is_collection = is_image_collection(images)
        results = []
        for predictions in self._predict_images(images if is_collection else [images], **options):
            values = {name: convert(predictions[name](), engines[name].task_type, thresholds[name]) for name in engines}
            results.append(self._create_result(values))
        return results if is_collection else results[0]

    def _create_result(self, values_by_model: dict[str, object]) -> object:
        return values_by_model

    def _predict_images(
        self,
        images: Iterable[ImageInput],
        flip: bool = False,
        tile: int | None = None,
        batch_size: int = 4,
        bit_depth: int | None = None,
    ) -> Iterator[dict[str, LazyPrediction]]:
        if not isinstance(flip, bool | np.bool_):
            raise InputError(f"flip={flip!r}: expected True or False.")
        batch_size = _parse_integer("batch_size", batch_size, 1)
        tile = None if tile is None else _parse_integer("tile", tile, 1)
        bit_depth = None if bit_depth is None else _parse_integer("bit_depth", bit_depth, 8, 16)
        inputs = (self._pipeline.preprocess_image(to_rgb_image(image, bit_depth), tile) for image in images)
        return (predictions for _, predictions in self._pipeline.predict_images(inputs, batch_size, flip))


class Predictor(_BasePredictor[NDArray[Any], list[Region]]):
    """One trained model."""

    def __init__(self, engine: Engine) -> None:
        super().__init__({engine.task: engine})
        self.engine = engine

    @property
    def threshold(self) -> float | None:
        """The threshold that "best" stands for, or None if the model stores none."""
        return self.engine.threshold

    def probabilities(self, photo: ImageInput, **options: Unpack[PredictionOptions]) -> NDArray[Any]:
        """Compute the probabilities of one image.

        Args:
            photo: One image, in any form that `predict` takes.
            **options: As for `predict`.

        Returns:
            float32 (H, W) from a binary model, or (classes, H, W) from a multi-class one.
        """
        (predictions,) = self._predict_images([photo], **options)
        return predictions[self.engine.task]()

    def _create_result(self, values_by_model: dict[str, object]) -> object:
        return values_by_model[self.engine.task]


class MultiModelPredictor(_BasePredictor[dict[str, NDArray[Any]], dict[str, list[Region]]]):
    """Several models, which share one decoding of each image and any frozen backbone that they have in common."""

    @property
    def engines(self) -> dict[str, Engine]:
        """The models by name."""
        return self._pipeline.engines


def _parse_integer(name: str, value: object, min_value: int, max_value: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= min_value and (max_value is None or number <= max_value):
            return number
    expected = f"of at least {min_value}" if max_value is None else f"from {min_value} to {max_value}"
    raise InputError(f"{name}={value!r}: expected an integer {expected}.")
