"""Each binary metric by name and protocol: what is measured per image, and how the images are aggregated."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from lowlevel_seg.metrics.functional import confusion, detection
from lowlevel_seg.metrics.functional.histogram import (
    THRESHOLD_COUNT,
    ConfusionCounts,
    Float64Array,
    PredictionTargetPair,
)
from lowlevel_seg.metrics.functional.s_measure import s_measure
from lowlevel_seg.metrics.functional.weighted_f import weighted_f

ScoringProtocol = Literal["standard", "paper"]
PROTOCOLS: tuple[ScoringProtocol, ...] = ("standard", "paper")
SHADOW_METRICS = ("ber", "shadow_error", "non_shadow_error")
#: The metrics to which a custom threshold applies.
THRESHOLDED_METRICS = (
    *SHADOW_METRICS,
    "f_beta",
    "f1",
    "iou",
    "false_positive_rate",
    "image_f1",
    "image_false_positive_rate",
)

_ConfusionMetric = Callable[[ConfusionCounts], Float64Array]


def _reduce_max(measurements: Float64Array) -> Float64Array:
    return measurements.max(-1)


class MetricDefinition(NamedTuple):
    """How to compute one metric. A dataset's score is `reduce` of the mean of its images' measurements.

    Attributes:
        measure: Maps one image's `PredictionTargetPair`, or its class counts for a multi-class metric, to
            `measurement_length` numbers. A NaN among them excludes the image from the score.
        reduce: Maps float64 measurements (..., measurement_length) to scores (...). The default is the maximum.
        measurement_length: The number of values that `measure` returns.
        lower_is_better: Whether the metric is an error.
        group_size: If above 1, the measurements of this many consecutive images are summed and reduced, and the
            dataset's score is the mean over the groups, weighted by their image counts.
        is_structural: Whether the metric depends on pixel coordinates or on the whole image. Void then counts as
            background, and is otherwise excluded.
        ranks_logits: Whether `measure` gets a model's logits if they are available. The sigmoid and rounding create
            ties.
        includes_negatives: Whether the metric covers the images of `negatives=DIR`.
    """

    measure: Callable[[Any], Any]
    reduce: Callable[[Float64Array], Float64Array] = _reduce_max
    measurement_length: int = 1
    lower_is_better: bool = False
    group_size: int = 1
    is_structural: bool = False
    ranks_logits: bool = False
    includes_negatives: bool = False

    @property
    def is_curve(self) -> bool:
        """Whether the score is the maximum of the images' mean curve."""
        return self.measurement_length > 1 and self.reduce is _reduce_max

    def compute_image_scores(self, measurements: Float64Array) -> Float64Array:
        """Reduce measurements (N, measurement_length) to scores (N,). Each image of a group gets the group's score."""
        if self.group_size == 1:
            return self.reduce(measurements)
        image_indices = np.arange(len(measurements))
        group_starts = image_indices[:: self.group_size]
        # An excluded image (NaN) adds no counts to its group.
        group_sums = np.add.reduceat(np.nan_to_num(measurements), group_starts)
        return self.reduce(group_sums[image_indices // self.group_size])

    def aggregate(self, measurements: Float64Array, weights: Float64Array | None = None) -> Float64Array:
        """Compute the dataset's score, or one score per row of image `weights` (R, N). NaN where undefined."""
        if weights is None:
            weights = np.ones(len(measurements))
        if self.group_size > 1:
            return confusion.safe_divide(weights @ self.compute_image_scores(measurements), weights.sum(-1))
        is_defined = ~np.isnan(measurements).any(1)
        weights = weights[..., is_defined]
        mean_measurements = confusion.safe_divide(weights @ measurements[is_defined], weights.sum(-1, keepdims=True))
        return self.reduce(mean_measurements)


class _ImageAUCDefinition(MetricDefinition):
    """The image-level AUC, which compares images with each other and so is no function of their mean measurement."""

    @property
    def is_curve(self) -> bool:
        return False

    def compute_image_scores(self, measurements: Float64Array) -> Float64Array:
        return detection.compute_placement_values(measurements)

    def aggregate(self, measurements: Float64Array, weights: Float64Array | None = None) -> Float64Array:
        return detection.image_auc(measurements, np.ones(len(measurements)) if weights is None else weights)


def build_metric_definitions(
    protocol: ScoringProtocol, stretch: bool = False, threshold: float | None = None
) -> dict[str, MetricDefinition]:
    """Build the definition of every binary metric.

    Args:
        protocol: "standard" or "paper".
        stretch: Whether MAE min-max normalizes each prediction, as camouflage benchmarks do.
        threshold: Replaces the default threshold of `THRESHOLDED_METRICS` under the "standard" protocol.

    Returns:
        The definitions by metric name.
    """
    if threshold is None or protocol == "paper":
        threshold = confusion.DEFAULT_THRESHOLD
        shadow_threshold = confusion.SHADOW_THRESHOLD
    else:
        threshold = shadow_threshold = confusion.quantize_threshold(threshold)
    # F is undefined without foreground. The paper's code scores such an image 0.
    define_f_metric: Callable[..., MetricDefinition] = (
        _define_foreground_metric if protocol == "standard" else MetricDefinition
    )
    define_structural_metric = partial(MetricDefinition, is_structural=True)
    definitions = {
        "s_measure": define_structural_metric(s_measure),
        "weighted_f": define_f_metric(weighted_f, is_structural=True),
        "e_measure": define_structural_metric(lambda pair: _compute_e_curve(pair).mean()),
        "e_max": define_structural_metric(_compute_e_curve, measurement_length=THRESHOLD_COUNT),
        "e_adaptive": define_structural_metric(lambda pair: confusion.e_measure(pair.adaptive_counts)),
        "f_mean": define_f_metric(lambda pair: _compute_f_curve(pair).mean()),
        "f_max": define_f_metric(_compute_f_curve, measurement_length=THRESHOLD_COUNT),
        "f_adaptive": define_f_metric(lambda pair: confusion.f_measure(pair.adaptive_counts)),
        "mae": MetricDefinition(partial(confusion.mae, stretch=stretch), lower_is_better=True),
        "ber": _define_shadow_metric(confusion.ber, protocol, shadow_threshold),
        "shadow_error": _define_shadow_metric(confusion.shadow_error, protocol, shadow_threshold),
        "non_shadow_error": _define_shadow_metric(confusion.non_shadow_error, protocol, shadow_threshold),
        "f_beta": _define_threshold_metric(confusion.f_measure, threshold),
        "f1": _define_threshold_metric(confusion.f1, threshold),
        "auc": MetricDefinition(confusion.auc, ranks_logits=True),
        "iou": _define_threshold_metric(confusion.iou, threshold),
        "false_positive_rate": MetricDefinition(
            partial(confusion.false_positive_rate, threshold=threshold), lower_is_better=True, includes_negatives=True
        ),
        **_define_image_metrics(threshold),
    }
    if protocol == "paper":
        definitions["f_beta"] = _define_micro_average(confusion.count_paper_defocus, confusion.f_measure, group_size=4)
        definitions["f1"] = _define_foreground_metric(confusion.max_f1)
    return definitions


def _compute_e_curve(pair: PredictionTargetPair) -> Float64Array:
    return confusion.e_measure(pair.curve_counts)


def _compute_f_curve(pair: PredictionTargetPair) -> Float64Array:
    return confusion.f_measure(pair.curve_counts)


def _define_micro_average(
    count_pixels: Callable[[PredictionTargetPair], ConfusionCounts], metric: _ConfusionMetric, **fields: Any
) -> MetricDefinition:
    """Define a metric that is computed from confusion counts summed over images."""

    def reduce_counts(counts: Float64Array) -> Float64Array:
        return metric(ConfusionCounts(*np.moveaxis(counts, -1, 0)))

    return MetricDefinition(count_pixels, reduce_counts, measurement_length=len(ConfusionCounts._fields), **fields)


def _define_foreground_metric(
    measure: Callable[[PredictionTargetPair], Any], measurement_length: int = 1, **fields: Any
) -> MetricDefinition:
    """Define a metric that excludes images whose target has no foreground."""
    undefined_measurement = np.full(measurement_length, np.nan)

    def measure_if_foreground(pair: PredictionTargetPair) -> Any:
        return measure(pair) if pair.target.foreground_count else undefined_measurement

    return MetricDefinition(measure_if_foreground, measurement_length=measurement_length, **fields)


def _define_threshold_metric(metric: _ConfusionMetric, threshold: float) -> MetricDefinition:
    return _define_foreground_metric(lambda pair: metric(pair.count_at_threshold(threshold)))


def _define_shadow_metric(metric: _ConfusionMetric, protocol: ScoringProtocol, threshold: float) -> MetricDefinition:
    if protocol == "standard":
        return _define_micro_average(lambda pair: pair.count_at_threshold(threshold), metric, lower_is_better=True)
    return MetricDefinition(lambda pair: metric(pair.count_at_threshold(threshold)), lower_is_better=True)


def _define_image_metrics(threshold: float) -> dict[str, MetricDefinition]:
    # An image's score is the maximum over all of its pixels, void included.
    fields: dict[str, Any] = {"is_structural": True, "includes_negatives": True}
    return {
        "image_auc": _ImageAUCDefinition(
            detection.measure_score_and_label, measurement_length=2, ranks_logits=True, **fields
        ),
        "image_f1": _define_micro_average(
            partial(detection.count_image, threshold=threshold), detection.image_f1, **fields
        ),
        "image_false_positive_rate": MetricDefinition(
            partial(detection.image_false_positive_rate, threshold=threshold), lower_is_better=True, **fields
        ),
    }
