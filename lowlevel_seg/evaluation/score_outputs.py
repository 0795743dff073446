"""Writes the output files of `score`, and prints its tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from lowlevel_seg.console import format_scoring_conditions, print_scores
from lowlevel_seg.data.io.predictions import read_prediction
from lowlevel_seg.errors import InputError
from lowlevel_seg.evaluation.prediction_files import ScoringDataset, ScoringSample
from lowlevel_seg.evaluation.prediction_scoring import MethodResults
from lowlevel_seg.metrics.functional.suite import MetricSuite
from lowlevel_seg.metrics.functional.threshold_curves import THRESHOLDS
from lowlevel_seg.resize import quantize_probabilities
from lowlevel_seg.storage.files import write_csv, write_json, write_png
from lowlevel_seg.storage.ownership import reserve_outputs
from lowlevel_seg.storage.run_directory import validate_not_run_directory
from lowlevel_seg.visualization.image_grid import Panel, create_panel, draw_error_map, draw_image_grid

_WORST_IMAGE_COUNT = 6  # per method


class ScoreOutputPaths(NamedTuple):
    """The files that `score` writes, all in one directory."""

    summary: Path
    per_image: Path
    curves: Path
    worst_images: Path


def reserve_score_outputs(summary_path: Path) -> ScoreOutputPaths:
    """Derive the output paths from the JSON file's, and validate that `score` may write them."""
    if summary_path.suffix.lower() != ".json":
        raise InputError(f"output={summary_path} is not a .json file. Set output to a path such as scores.json.")
    validate_not_run_directory(summary_path.parent)
    paths = ScoreOutputPaths(
        summary=summary_path,
        per_image=summary_path.with_name(f"{summary_path.stem}.csv"),
        curves=summary_path.with_name(f"{summary_path.stem}-curves.png"),
        worst_images=summary_path.with_name(f"{summary_path.stem}-worst.png"),
    )
    reserve_outputs("score", list(paths))
    return paths


def write_score_outputs(
    paths: ScoreOutputPaths,
    summary: dict[str, Any],
    dataset: ScoringDataset,
    metric_suite: MetricSuite,
    results_by_method: Mapping[str, MethodResults],
    bit_depth: int | None,
) -> None:
    """Write the per-image scores, the curves, the worst images and, last, the summary."""
    from lowlevel_seg.visualization.curves import draw_threshold_curves  # Matplotlib is slow to import.

    _write_per_image_scores(paths.per_image, dataset, metric_suite, results_by_method)
    curves_by_method = {name: results.threshold_curves for name, results in results_by_method.items()}
    title = f"{dataset.name}, standard protocol"
    write_png(paths.curves, draw_threshold_curves(title, THRESHOLDS, curves_by_method, metric_suite.threshold))
    write_png(paths.worst_images, _draw_worst_images(dataset, metric_suite, results_by_method, bit_depth))
    write_json(paths.summary, summary)


def print_score_summary(summary: Mapping[str, Any], dataset_name: str) -> None:
    """Print one table per method, and one per pair of methods."""
    conditions = format_scoring_conditions(summary["images"], summary)
    confidence_level = summary["bootstrap"]["confidence"]
    for method_name, record in summary["methods"].items():
        title = f"{method_name} on {dataset_name} ({conditions}), with {confidence_level:.0%} intervals"
        print_scores(title, record, dataset_name)
    for record in summary["differences"]:
        print_scores(f"{record['method']} minus {record['minus']}, with paired intervals", record, dataset_name)


def _write_per_image_scores(
    path: Path, dataset: ScoringDataset, metric_suite: MetricSuite, results_by_method: Mapping[str, MethodResults]
) -> None:
    image_names = [sample.name for sample in dataset.samples]
    metric_columns = [f"{key.protocol}/{key.metric}" for key in metric_suite.definitions]
    rows = []
    for method_name, results in results_by_method.items():
        for row in results.metric_results.list_rows(image_names):
            rows.append([method_name, *row])
    write_csv(path, ["method", "image", *metric_columns], rows)


def _draw_worst_images(
    dataset: ScoringDataset,
    metric_suite: MetricSuite,
    results_by_method: Mapping[str, MethodResults],
    bit_depth: int | None,
) -> Image.Image:
    key = metric_suite.primary_metric
    rows = []
    for method_index, (method_name, results) in enumerate(results_by_method.items()):
        scores = results.metric_results.per_image[key]
        sorted_indices = np.argsort(metric_suite.get_signed_score(scores), kind="stable")  # NaN sorts last
        for sample_index in sorted_indices[:_WORST_IMAGE_COUNT]:
            caption = f"{method_name}: {key.metric} {scores[sample_index]:.3f}"
            rows.append(_build_comparison_panels(dataset.samples[sample_index], method_index, caption, bit_depth))
    return draw_image_grid(rows)


def _build_comparison_panels(
    sample: ScoringSample, method_index: int, caption: str, bit_depth: int | None
) -> list[Panel]:
    stored_prediction = read_prediction(sample.prediction_paths[method_index], bit_depth)
    mask = sample.read_mask().pixels if sample.read_mask else np.zeros(stored_prediction.values.shape, bool)
    prediction = quantize_probabilities(stored_prediction.values, mask.shape)
    panels = []
    if sample.read_image:
        panels.append(create_panel("image", sample.read_image()))
    panels.append(create_panel(sample.name, mask))
    panels.append(create_panel(caption, prediction))
    panels.append(create_panel("red: FP, blue: FN", draw_error_map(prediction, mask)))
    return panels
