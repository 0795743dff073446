"""Applies a list of metrics to images under each protocol, and holds the results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from lowlevel_seg.errors import InputError
from lowlevel_seg.metrics.functional.confusion import DEFAULT_THRESHOLD, SHADOW_THRESHOLD
from lowlevel_seg.metrics.functional.definitions import (
    PROTOCOLS,
    SHADOW_METRICS,
    THRESHOLDED_METRICS,
    MetricDefinition,
    ScoringProtocol,
    build_metric_definitions,
)
from lowlevel_seg.metrics.functional.detection import IMAGE_METRICS
from lowlevel_seg.metrics.functional.histogram import Float64Array, GroundTruth, PredictionTargetPair
from lowlevel_seg.metrics.functional.multiclass import (
    CLASS_METRICS,
    build_class_definitions,
    compute_confusion_matrix,
    count_intersections_and_unions,
)
from lowlevel_seg.resize import quantize_probabilities, resize_bilinear, resize_mask

T = TypeVar("T")


class MetricKey(NamedTuple):
    """Identifies one metric under one protocol."""

    protocol: ScoringProtocol
    metric: str


#: One image's float64 (measurement_length,) array for each metric.
Measurements = dict[MetricKey, Float64Array]


def group_by_protocol(values: Mapping[MetricKey, T]) -> dict[str, dict[str, T]]:
    """Nest `values` as result files store them: `{PROTOCOL: {METRIC: value}}`."""
    grouped_values: dict[str, dict[str, T]] = {}
    for key, value in values.items():
        grouped_values.setdefault(key.protocol, {})[key.metric] = value
    return grouped_values


def nan_to_none(value: Any) -> float | None:
    """Convert a scalar to a float, or NaN to None."""
    return None if np.isnan(value) else float(value)


@dataclass(frozen=True)
class MetricResults:
    """The results of one method on one dataset of N images.

    Attributes:
        scores: The dataset's scores. None for a metric that is undefined on every image.
        left_out: The number of images on which each metric is undefined.
        per_image: Float64 (N,) scores, NaN where undefined.
        measurements: The float64 (N, measurement_length) values from which the scores were computed.
    """

    scores: dict[MetricKey, float | None]
    left_out: dict[MetricKey, int]
    per_image: dict[MetricKey, Float64Array]
    measurements: Mapping[MetricKey, Float64Array]

    def list_rows(self, image_names: Sequence[str]) -> list[tuple[Any, ...]]:
        """Return one `(name, *scores)` tuple per image."""
        columns = [scores.tolist() for scores in self.per_image.values()]
        return list(zip(image_names, *columns, strict=True))


@dataclass(frozen=True)
class MetricSuite:
    """A list of metrics, computed under each of a list of protocols.

    Args:
        metrics: Metric names. The first is the primary metric.
        protocols: "standard", "paper" or both.
        stretch: Whether MAE min-max normalizes each prediction.
        size: The height and width at which the "paper" protocol scores. By default, each prediction's shape.
        classes: Class names. If not empty, predictions and masks hold class ids, and both protocols are equal.
        threshold: Replaces the default threshold of the "standard" protocol's thresholded metrics.

    Raises:
        InputError: If a metric or protocol name is unknown, or `threshold` is out of range or applies to no metric.
    """

    metrics: Sequence[str]
    protocols: Sequence[ScoringProtocol] = PROTOCOLS
    stretch: bool = False
    size: int | None = None
    classes: Sequence[str] = ()
    threshold: float | None = None

    def __post_init__(self) -> None:
        valid_metrics = CLASS_METRICS if self.classes else list(build_metric_definitions("standard"))
        _validate_names("metric", self.metrics, valid_metrics)
        _validate_names("protocol", self.protocols, PROTOCOLS)
        self._validate_threshold()

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached definitions hold lambdas, which cannot be pickled.
        return MetricSuite, (self.metrics, self.protocols, self.stretch, self.size, self.classes, self.threshold)

    @cached_property
    def definitions(self) -> dict[MetricKey, MetricDefinition]:
        """The definitions, ordered by protocol and then by metric."""
        definitions = {}
        for protocol in self.protocols:
            for metric, definition in self._build_definitions(protocol).items():
                definitions[MetricKey(protocol, metric)] = definition
        return definitions

    @property
    def primary_metric(self) -> MetricKey:
        """The metric by which epochs and images are ranked."""
        return next(iter(self.definitions))

    def add_image_metrics(self) -> "MetricSuite":
        """Return a copy that also has the image-level metrics."""
        return replace(self, metrics=list(dict.fromkeys([*self.metrics, *IMAGE_METRICS])))

    def describe_thresholds(self) -> dict[str, float]:
        """Return the result entries for a custom threshold, and for those on which implementations differ."""
        entries = {}
        if set(self.metrics) & set(SHADOW_METRICS):
            entries["ber_threshold"] = SHADOW_THRESHOLD
        if set(self.metrics) & set(IMAGE_METRICS):
            entries["image_threshold"] = DEFAULT_THRESHOLD
        return entries if self.threshold is None else dict.fromkeys([*entries, "threshold"], self.threshold)

    def get_signed_score(self, score: Any) -> Any:
        """Return a score or array of scores of the primary metric, signed so that higher is better."""
        return -score if self.definitions[self.primary_metric].lower_is_better else score

    def build_pairs(
        self, predictions: Sequence[NDArray[Any]], mask: NDArray[np.bool_]
    ) -> list[dict[ScoringProtocol, PredictionTargetPair]]:
        """Resize each prediction (uint8 values or probabilities) and `mask` to one shape, under each protocol."""
        targets_by_shape: dict[tuple[int, ...], GroundTruth] = {}
        pairs = []
        for prediction in predictions:
            pairs_by_protocol = {}
            for protocol in self.protocols:
                resized_prediction = self._resize_prediction(prediction, mask.shape, protocol)
                shape = resized_prediction.shape
                if shape not in targets_by_shape:
                    targets_by_shape[shape] = GroundTruth(resize_mask(mask, shape), mask)
                pairs_by_protocol[protocol] = PredictionTargetPair(resized_prediction, targets_by_shape[shape])
            pairs.append(pairs_by_protocol)
        return pairs

    def measure_pairs(
        self, pairs_by_protocol: Mapping[ScoringProtocol, PredictionTargetPair], logits: NDArray[Any] | None = None
    ) -> Measurements:
        """Measure one element of `build_pairs`. A metric with `ranks_logits` gets `logits` if they are given."""
        measurements = {}
        for key, definition in self.definitions.items():
            pair = pairs_by_protocol[key.protocol]
            if definition.ranks_logits and logits is not None:
                pair = PredictionTargetPair(resize_bilinear(logits, pair.prediction.shape), pair.target)
            if not definition.is_structural:
                pair = pair.without_void
            if pair.prediction.size:
                measurements[key] = np.array(definition.measure(pair), np.float64, ndmin=1)
            else:
                measurements[key] = np.full(definition.measurement_length, np.nan)
        return measurements

    def measure_image(self, prediction: NDArray[Any], mask: NDArray[Any], is_logits: bool = False) -> Measurements:
        """Measure one image.

        Args:
            prediction: (H, W) uint8 values, probabilities or logits. With `classes`, uint8 class ids.
            mask: Bool (H', W'), or a masked array whose masked pixels are void. With `classes`, uint8 class ids.
            is_logits: Whether a binary `prediction` holds logits.

        Returns:
            A float64 (measurement_length,) array per metric, NaN where the metric is undefined.
        """
        if self.classes:
            confusion_matrix = compute_confusion_matrix(prediction, mask, len(self.classes))
            counts = count_intersections_and_unions(confusion_matrix)
            return {key: definition.measure(counts) for key, definition in self.definitions.items()}
        probabilities = expit(prediction) if is_logits else prediction
        (pairs_by_protocol,) = self.build_pairs([probabilities], mask)
        return self.measure_pairs(pairs_by_protocol, prediction if is_logits else None)

    def compute_results(self, measurements: Mapping[MetricKey, Float64Array]) -> MetricResults:
        """Aggregate the measurements of a dataset.

        Args:
            measurements: Per metric, the stacked (N, measurement_length) results of `measure_image`, in name order.

        Returns:
            The dataset's scores and each image's.
        """
        scores = {}
        left_out = {}
        per_image = {}
        for key, values in measurements.items():
            definition = self.definitions[key]
            scores[key] = nan_to_none(definition.aggregate(values))
            left_out[key] = int(np.isnan(values).any(1).sum())
            per_image[key] = definition.compute_image_scores(values)
        return MetricResults(scores, left_out, per_image, measurements)

    def append_negatives(self, results: MetricResults, negative_results: MetricResults) -> MetricResults:
        """Append images with no foreground. Only a metric with `includes_negatives` changes; others are NaN on them."""
        updated = self.compute_results(
            {
                key: np.concatenate([results.measurements[key], negative_results.measurements[key]])
                for key, definition in self.definitions.items()
                if definition.includes_negatives
            }
        )
        padded_scores = {
            key: np.concatenate([scores, np.full_like(negative_results.per_image[key], np.nan)])
            for key, scores in results.per_image.items()
        }
        return MetricResults(
            scores=results.scores | updated.scores,
            left_out=results.left_out | updated.left_out,
            per_image=padded_scores | updated.per_image,
            measurements={**results.measurements, **updated.measurements},
        )

    def _validate_threshold(self) -> None:
        if self.threshold is None:
            return
        if not 0 <= self.threshold < 1:
            raise InputError(f"threshold={self.threshold} is out of range, expected at least 0 and less than 1.")
        if self.classes or "standard" not in self.protocols or not set(self.metrics) & set(THRESHOLDED_METRICS):
            raise InputError(
                f"threshold={self.threshold} would be ignored: it applies to the standard protocol's binary "
                f"{', '.join(THRESHOLDED_METRICS)}. Add one of them to metrics, or remove threshold."
            )

    def _build_definitions(self, protocol: ScoringProtocol) -> dict[str, MetricDefinition]:
        if self.classes:
            return build_class_definitions(self.metrics, self.classes)
        all_definitions = build_metric_definitions(protocol, self.stretch, self.threshold)
        return {metric: all_definitions[metric] for metric in self.metrics}

    def _resize_prediction(
        self, prediction: NDArray[Any], mask_shape: tuple[int, ...], protocol: ScoringProtocol
    ) -> NDArray[Any]:
        if protocol == "standard":
            return quantize_probabilities(prediction, mask_shape)
        if self.size:
            return resize_bilinear(prediction, (self.size, self.size))
        return prediction


def _validate_names(kind: str, names: Sequence[str], valid_names: Sequence[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise InputError(f"The {kind} {name} is not one of: {', '.join(valid_names)}.")
