"""Plots the robustness of evaluated models, with one curve per method."""

import io
from collections.abc import Sequence
from typing import Any

from lowlevel_seg.reporting.columns import ScoreColumn
from lowlevel_seg.reporting.experiments import aggregate_seeds
from lowlevel_seg.reporting.method_comparisons import MethodComparison
from lowlevel_seg.visualization.robustness import RobustnessCurves, draw_robustness_curves

_MAX_CURVE_COUNT = 20


def draw_robustness_plots(comparison: MethodComparison) -> list[bytes]:
    """Return a PNG of the first metric for each dataset that was evaluated under perturbations."""
    plots = []
    for column in comparison.primary_columns:
        curves_by_method: dict[str, RobustnessCurves] = {}
        for method in comparison.methods:
            seeds = method.datasets[column.dataset].seeds if column.dataset in method.datasets else []
            curves_by_seed = [seed.robustness for seed in seeds if seed.robustness]
            if curves_by_seed and len(curves_by_method) < _MAX_CURVE_COUNT:
                curves_by_method[method.name] = _average_curves(curves_by_seed, column)
        if curves_by_method:
            buffer = io.BytesIO()
            draw_robustness_curves(curves_by_method, column.metric, column.dataset, column.protocol).save(buffer, "PNG")
            plots.append(buffer.getvalue())
    return plots


def _average_curves(curves_by_seed: Sequence[RobustnessCurves], column: ScoreColumn) -> RobustnessCurves:
    """Average one score over seeds, which have equal perturbations and levels."""
    mean_curves: dict[str, list[dict[str, Any]]] = {}
    for perturbation in curves_by_seed[0]:
        mean_curves[perturbation] = []
        for points in zip(*(curves[perturbation] for curves in curves_by_seed), strict=True):
            scores = [point["scores"].get(column.protocol, {}).get(column.metric) for point in points]
            statistics = aggregate_seeds([score for score in scores if score is not None])
            mean_scores = {column.protocol: {column.metric: statistics.mean if statistics else None}}
            mean_curves[perturbation].append({"level": points[0]["level"], "scores": mean_scores})
    return mean_curves
