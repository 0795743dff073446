"""Plots a metric against the level of each perturbation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from lowlevel_seg.visualization.figures import add_legend, disable_mathtext, render_figure

#: One dataset's `robustness` entry: `{PERTURBATION: [{"level": number or None, "scores": {PROTOCOL: {METRIC: x}}}]}`.
RobustnessCurves = Mapping[str, Sequence[Mapping[str, Any]]]

_LEVEL_LABELS = {
    "jpeg": "JPEG quality",
    "blur": "Gaussian blur, kernel size",
    "noise": "Gaussian noise, variance",
    "resize": "resize, scale factor",
}
_MARKERS = "osD^v"  # Colors repeat after ten models.
_PANEL_INCHES = 3.8


@disable_mathtext()
def draw_robustness_curves(
    curves_by_model: Mapping[str, RobustnessCurves], metric: str, title: str, protocol: str = "standard"
) -> Image.Image:
    """Plot one panel per perturbation, with one curve per model.

    Args:
        curves_by_model: Each model's `robustness` entry for one dataset. Their perturbations may differ.
        metric: The metric on the y axis. An undefined or absent score is a gap in its curve.
        title: The figure's title.
        protocol: The protocol of `metric`.

    Returns:
        An RGB image.
    """
    perturbations = list(dict.fromkeys(name for curves in curves_by_model.values() for name in curves))
    figure = Figure(figsize=(_PANEL_INCHES * len(perturbations) + 1, _PANEL_INCHES), dpi=100, layout="constrained")
    panels = figure.subplots(1, len(perturbations), sharey=True, squeeze=False)[0]
    for axes, perturbation in zip(panels, perturbations, strict=True):
        points_by_model = [curves.get(perturbation, ()) for curves in curves_by_model.values()]
        _plot_curves(axes, points_by_model, protocol, metric)
        axes.set_xlabel(_LEVEL_LABELS.get(perturbation, perturbation))
    panels[0].set_ylabel(f"{metric} ({protocol})")
    handles = [Line2D([], [], **_get_line_style(index)) for index in range(len(curves_by_model))]
    add_legend(panels[0], handles, curves_by_model)
    figure.suptitle(title)
    return render_figure(figure)


def _plot_curves(
    axes: Axes, points_by_model: Sequence[Sequence[Mapping[str, Any]]], protocol: str, metric: str
) -> None:
    """Plot each model's points, with the levels evenly spaced in their stored order."""
    levels = list(dict.fromkeys(point["level"] for points in points_by_model for point in points))
    for model_index, points in enumerate(points_by_model):
        level_indices = [levels.index(point["level"]) for point in points]
        scores = np.array([point["scores"].get(protocol, {}).get(metric) for point in points], np.float64)
        axes.plot(level_indices, scores, **_get_line_style(model_index))
    axes.set_xticks(range(len(levels)), ["clean" if level is None else f"{level:g}" for level in levels])
    axes.grid(alpha=0.3)


def _get_line_style(model_index: int) -> dict[str, Any]:
    return {"color": f"C{model_index % 10}", "marker": _MARKERS[model_index // 10 % len(_MARKERS)], "markersize": 4}
