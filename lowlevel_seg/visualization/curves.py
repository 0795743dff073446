"""Plots metrics against the threshold, and precision against recall."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.visualization.figures import add_legend, disable_mathtext, render_figure

_PANEL_INCHES = (4.5, 3.5)
_UNIT_RANGE = (0, 1.01)
_METRIC_LABELS = {"f1": "F1", "f_beta": "F (beta² = 0.3)", "iou": "IoU", "ber": "BER (%)"}


@disable_mathtext()
def draw_threshold_curves(
    title: str,
    thresholds: NDArray[np.float64],
    curves_by_method: Mapping[str, Mapping[str, NDArray[np.float64]]],
    marked_threshold: float | None = None,
) -> Image.Image:
    """Plot one panel per metric and a precision-recall panel, with one curve per method.

    Args:
        title: The figure's title.
        thresholds: (T,) values of the x axis.
        curves_by_method: Each method's (T,) scores by metric, `precision` and `recall` among them.
        marked_threshold: Where to draw a vertical line.

    Returns:
        An RGB image.
    """
    metrics = list(next(iter(curves_by_method.values())))
    column_count = math.ceil((len(metrics) + 1) / 2)
    figure = Figure(figsize=(_PANEL_INCHES[0] * column_count, _PANEL_INCHES[1] * 2), dpi=100, layout="constrained")
    for panel_number, metric in enumerate(metrics, 1):
        axes = figure.add_subplot(2, column_count, panel_number)
        for curves in curves_by_method.values():
            axes.plot(thresholds, curves[metric])
        if marked_threshold is not None:
            axes.axvline(marked_threshold, color="gray", linestyle="--")
        score_range = (0, None) if metric == "ber" else _UNIT_RANGE
        axes.set(xlabel="threshold", ylabel=_METRIC_LABELS.get(metric, metric), xlim=(0, 1), ylim=score_range)
        axes.grid(alpha=0.3)

    axes = figure.add_subplot(2, column_count, len(metrics) + 1)
    handles = [axes.plot(curves["recall"], curves["precision"])[0] for curves in curves_by_method.values()]
    axes.set(xlabel="recall", ylabel="precision", xlim=_UNIT_RANGE, ylim=_UNIT_RANGE)
    axes.grid(alpha=0.3)
    add_legend(axes, handles, curves_by_method)
    figure.suptitle(title)
    return render_figure(figure)
