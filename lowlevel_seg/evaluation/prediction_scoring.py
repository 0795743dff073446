"""Aggregates the measurements of prediction files into scores, bootstrap intervals and paired differences."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from lowlevel_seg.config.schema import ScoreConfig
from lowlevel_seg.evaluation.prediction_files import ScoringDataset
from lowlevel_seg.evaluation.prediction_measurements import ImageMeasurements
from lowlevel_seg.metrics.functional.bootstrap import CONFIDENCE_LEVEL, compute_interval, resample_scores
from lowlevel_seg.metrics.functional.histogram import Float64Array
from lowlevel_seg.metrics.functional.suite import MetricKey, MetricResults, MetricSuite, group_by_protocol
from lowlevel_seg.metrics.functional.threshold_curves import compute_threshold_curves, get_selection_metric


class MethodResults(NamedTuple):
    """The results of one method on all images."""

    metric_results: MetricResults
    resampled_scores: dict[MetricKey, Float64Array]  # (resample_count,) each
    threshold_curves: dict[str, Float64Array]  # (255,) each
    empty_mask_count: int


def aggregate_measurements(
    metric_suite: MetricSuite, images: Sequence[ImageMeasurements], resample_count: int, seed: int
) -> MethodResults:
    """Compute one method's scores, bootstrap resamples and threshold curves."""
    labelled_images = [image for image in images if image.has_mask]
    results = _compute_results(metric_suite, labelled_images)
    if negative_images := [image for image in images if not image.has_mask]:
        results = metric_suite.append_negatives(results, _compute_results(metric_suite, negative_images))
    resampled_scores = {
        key: resample_scores(definition, results.measurements[key], resample_count, seed)
        for key, definition in metric_suite.definitions.items()
    }
    threshold_counts = [image.threshold_counts for image in labelled_images]
    return MethodResults(
        metric_results=results,
        resampled_scores=resampled_scores,
        threshold_curves=compute_threshold_curves(threshold_counts, get_selection_metric(metric_suite.metrics)),
        empty_mask_count=sum(not image.has_foreground for image in labelled_images),
    )


def _compute_results(metric_suite: MetricSuite, images: Sequence[ImageMeasurements]) -> MetricResults:
    return metric_suite.compute_results(
        {key: np.stack([image.measurements[key] for image in images]) for key in metric_suite.definitions}
    )


def build_score_summary(
    config: ScoreConfig,
    dataset: ScoringDataset,
    metric_suite: MetricSuite,
    results_by_method: Mapping[str, MethodResults],
) -> dict[str, Any]:
    """Build the contents of the JSON file that `score` writes."""
    method_records = {name: _build_method_record(dataset.name, results) for name, results in results_by_method.items()}
    difference_records = []
    for first_name, second_name in combinations(results_by_method, 2):
        record = _build_difference_record(dataset.name, results_by_method[first_name], results_by_method[second_name])
        difference_records.append({"method": first_name, "minus": second_name, **record})
    primary_method_name = next(iter(results_by_method))
    return {
        "scores": method_records[primary_method_name]["scores"],
        "methods": method_records,
        "differences": difference_records,
        "task": config.task.name,
        "size": config.size,
        "images": len(dataset.samples) - dataset.negative_count,
        **({"negatives": dataset.negative_count} if config.negatives else {}),
        "departures": dataset.departures,
        "empty_masks": results_by_method[primary_method_name].empty_mask_count,
        **metric_suite.describe_thresholds(),
        "bootstrap": {"confidence": CONFIDENCE_LEVEL, "resamples": config.resamples, "seed": config.seed},
    }


def _build_method_record(dataset_name: str, results: MethodResults) -> dict[str, Any]:
    record = _build_score_record(dataset_name, results.metric_results.scores, results.resampled_scores)
    record["left_out"] = {dataset_name: group_by_protocol(results.metric_results.left_out)}
    return record


def _build_difference_record(dataset_name: str, minuend: MethodResults, subtrahend: MethodResults) -> dict[str, Any]:
    differences = {}
    resampled_differences = {}
    for key, first_score in minuend.metric_results.scores.items():
        second_score = subtrahend.metric_results.scores[key]
        differences[key] = None if first_score is None or second_score is None else first_score - second_score
        resampled_differences[key] = minuend.resampled_scores[key] - subtrahend.resampled_scores[key]
    return _build_score_record(dataset_name, differences, resampled_differences)


def _build_score_record(
    dataset_name: str, scores: Mapping[MetricKey, float | None], resampled_scores: Mapping[MetricKey, Float64Array]
) -> dict[str, Any]:
    intervals = {key: compute_interval(values) for key, values in resampled_scores.items()}
    return {
        "scores": {dataset_name: group_by_protocol(scores)},
        "intervals": {dataset_name: group_by_protocol(intervals)},
    }
