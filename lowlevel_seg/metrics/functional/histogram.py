"""A prediction paired with its target, and the histogram from which most metrics are computed."""

from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Float64Array = NDArray[np.float64]
EPSILON = float(np.spacing(1))
THRESHOLD_COUNT = 256  # a metric curve has one threshold per uint8 value
_UINT8_VALUES = np.arange(256, dtype=np.uint8)
_MAX_EXACT_COUNT = 2**24  # cv2.calcHist returns float32 counts


class Histogram(NamedTuple):
    """The foreground and background pixel counts of each distinct predicted value, in ascending order."""

    values: NDArray[Any]
    foreground_counts: Float64Array
    background_counts: Float64Array

    @classmethod
    def from_prediction(cls, prediction: NDArray[Any], mask: NDArray[np.bool_]) -> "Histogram":
        """Count the values of `prediction` inside and outside `mask`."""
        if prediction.dtype == np.uint8 and mask.size <= _MAX_EXACT_COUNT:
            joint_counts = cv2.calcHist([mask.view(np.uint8), prediction], [0, 1], None, [2, 256], [0, 2, 0, 256])
            is_present = joint_counts.any(0)
            background_counts, foreground_counts = joint_counts[:, is_present].astype(np.float64)
            return cls(_UINT8_VALUES[is_present], foreground_counts, background_counts)
        values, total_counts = np.unique(prediction, return_counts=True)
        cumulative_foreground_counts = np.searchsorted(np.sort(prediction[mask]), values, "right")
        foreground_counts = np.diff(cumulative_foreground_counts, prepend=0).astype(np.float64)
        return cls(values, foreground_counts, total_counts - foreground_counts)


class ConfusionCounts(NamedTuple):
    """Pixel counts: scalars for one threshold, or arrays with one element per threshold."""

    true_positives: Any
    false_positives: Any
    false_negatives: Any
    true_negatives: Any


class GroundTruth:
    """A bool (H, W) mask and the values derived from it, shared by all predictions for that mask.

    The masked elements of a masked array are void. They are background in `mask`, and False in `is_annotated`,
    which is None if there are none. `is_positive` is the image's label, taken from `original_mask` if that is given:
    resizing a mask can remove a small foreground.
    """

    def __init__(self, mask: NDArray[np.bool_], original_mask: NDArray[np.bool_] | None = None) -> None:
        self.is_annotated = ~np.ma.getmaskarray(mask) if np.ma.is_masked(mask) else None
        self.mask = np.ascontiguousarray(np.ma.filled(mask, False))
        self.foreground_count = int(np.count_nonzero(self.mask))
        self.background_count = mask.size - self.foreground_count
        self.is_positive = bool(self.foreground_count or (original_mask is not None and original_mask.any()))
        self.cache: dict[str, Any] = {}  # for a metric's intermediate results that depend only on the mask


def to_probabilities(values: NDArray[Any]) -> NDArray[Any]:
    """Scale uint8 to [0, 1]. Floats keep their dtype, since a cast could move a value across an equal threshold."""
    return values / 255 if values.dtype == np.uint8 else values


class PredictionTargetPair:
    """An (H, W) prediction of uint8 values or probabilities, and a target of the same shape."""

    def __init__(self, prediction: NDArray[Any], target: GroundTruth) -> None:
        self.prediction = np.ascontiguousarray(prediction)
        self.target = target

    @property
    def without_void(self) -> "PredictionTargetPair":
        """The pair restricted to annotated pixels, for metrics that ignore pixel coordinates."""
        # Caching `self` would create a reference cycle, so only the restricted pair is cached.
        return self if self.target.is_annotated is None else self._annotated_pair

    @cached_property
    def _annotated_pair(self) -> "PredictionTargetPair":
        is_annotated = self.target.is_annotated
        target = GroundTruth(self.target.mask[is_annotated][None])
        return PredictionTargetPair(self.prediction[is_annotated][None], target)

    @cached_property
    def histogram(self) -> Histogram:
        """The histogram of the prediction's values."""
        return Histogram.from_prediction(self.prediction, self.target.mask)

    @cached_property
    def rank_counts(self) -> tuple[Float64Array, Float64Array]:
        """Foreground and background counts per bin in ascending order, for metrics that depend only on rank.

        A float prediction has about one distinct value per pixel. Merging consecutive background-only values into
        one bin preserves the ranks of the foreground and avoids most of the cost of `histogram`.
        """
        if self.prediction.dtype == np.uint8:
            return self.histogram.foreground_counts, self.histogram.background_counts
        foreground_values, value_counts = np.unique(self.prediction[self.target.mask], return_counts=True)
        sorted_values = np.sort(self.prediction, None)
        starts = sorted_values.searchsorted(foreground_values)
        ends = starts + value_counts
        # Ties with background pixels are rare, so only those values need a second search.
        is_tied = sorted_values.take(ends, mode="clip") == foreground_values
        ends[is_tied] = sorted_values.searchsorted(foreground_values[is_tied], "right")
        # Each odd bin is one foreground value, and each even bin the background values between two of them.
        foreground_counts = np.zeros(2 * len(foreground_values) + 1)
        foreground_counts[1::2] = value_counts
        bin_edges = np.stack([starts, ends], 1).ravel()
        total_counts = np.diff(bin_edges, prepend=0, append=len(sorted_values))
        return foreground_counts, total_counts - foreground_counts

    def stretch_values(self, values: NDArray[Any]) -> Float64Array:
        """Min-max normalize `values` by the prediction's range. For a constant prediction, return probabilities."""
        minimum, maximum = to_probabilities(self.histogram.values[[0, -1]]).astype(np.float64)
        probabilities = to_probabilities(values).astype(np.float64)
        if minimum == maximum:
            return probabilities
        return (probabilities - minimum) / (maximum - minimum)

    @cached_property
    def stretched_values(self) -> Float64Array:
        """The histogram's values, min-max normalized."""
        return self.stretch_values(self.histogram.values)

    @cached_property
    def stretched_prediction(self) -> Float64Array:
        """The (H, W) prediction, min-max normalized."""
        if self.prediction.dtype == np.uint8:
            return np.asarray(cv2.LUT(self.prediction, self.stretch_values(_UINT8_VALUES)), np.float64)
        return self.stretch_values(self.prediction)

    def count_confusion(self, is_positive: NDArray[np.bool_]) -> ConfusionCounts:
        """Count pixels, given which of the histogram's values are predicted as foreground."""
        true_positives = self.histogram.foreground_counts[is_positive].sum()
        false_positives = self.histogram.background_counts[is_positive].sum()
        return self._build_confusion_counts(true_positives, false_positives)

    def count_at_threshold(self, threshold: float) -> ConfusionCounts:
        """Count pixels, with probabilities strictly above `threshold` predicted as foreground."""
        return self.count_confusion(to_probabilities(self.histogram.values) > threshold)

    def count_at_each_bin(self, foreground_counts: Float64Array, background_counts: Float64Array) -> ConfusionCounts:
        """Count pixels once per bin, with that bin and all higher bins predicted as foreground."""
        true_positives = foreground_counts[::-1].cumsum()[::-1]
        false_positives = background_counts[::-1].cumsum()[::-1]
        return self._build_confusion_counts(true_positives, false_positives)

    @cached_property
    def curve_counts(self) -> ConfusionCounts:
        """The counts at each inclusive threshold from 0 to 255 on the stretched prediction, truncated to uint8."""
        bin_indices = (self.stretched_values * 255).astype(np.uint8)
        foreground_counts = np.bincount(bin_indices, self.histogram.foreground_counts, THRESHOLD_COUNT)
        background_counts = np.bincount(bin_indices, self.histogram.background_counts, THRESHOLD_COUNT)
        return self.count_at_each_bin(foreground_counts.astype(np.float64), background_counts.astype(np.float64))

    @cached_property
    def adaptive_counts(self) -> ConfusionCounts:
        """The counts at the inclusive adaptive threshold: twice the stretched prediction's mean, at most 1."""
        threshold = min(2 * self.stretched_prediction.mean(), 1)
        return self.count_confusion(self.stretched_values >= threshold)

    def _build_confusion_counts(self, true_positives: Any, false_positives: Any) -> ConfusionCounts:
        false_negatives = self.target.foreground_count - true_positives
        true_negatives = self.target.background_count - false_positives
        return ConfusionCounts(true_positives, false_positives, false_negatives, true_negatives)
