"""Plots the user's experiments: their loss and validation score per epoch, and score against parameter count."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullFormatter

from lowlevel_seg.errors import InputError
from lowlevel_seg.reporting.columns import ScoreColumn
from lowlevel_seg.reporting.method_comparisons import MethodComparison
from lowlevel_seg.reporting.methods import Method
from lowlevel_seg.reporting.svg import SVG_STYLE, render_svg
from lowlevel_seg.reporting.table import format_metric_name

_OTHER_METHOD_COLOR = "#c8c8c8"
_PANEL_INCHES = (4.3, 3.1)
_MIN_LOG_SCALE_RATIO = 10  # of the largest parameter count to the smallest


def assign_colors(comparison: MethodComparison) -> dict[Method, str]:
    """Return the color of each plotted method that was trained here."""
    methods = [method for method in comparison.plotted_methods if method.experiment]
    return {method: to_hex(colormaps["tab10"](index)) for index, method in enumerate(methods)}


@rc_context(SVG_STYLE)
def draw_training_curves(comparison: MethodComparison) -> bytes:
    """Return an SVG with one curve per seed in the colors of `assign_colors`, and one point per experiment."""
    colors = assign_colors(comparison)
    column = comparison.columns[0]
    logs = []
    for method, color in colors.items():
        assert method.experiment is not None
        logs += [(color, _read_log(run.directory.log_path)) for run in method.experiment.runs]
    curve_labels = {
        "loss": "training loss",
        f"val/{column.per_image_heading}": f"validation {format_metric_name(column.metric)}",
    }
    log_keys = [key for key in curve_labels if any(key in log for _, log in logs)]

    panel_count = len(log_keys) + 1
    width, height = _PANEL_INCHES
    figure = Figure(figsize=(width * panel_count, height), layout="constrained")
    *curve_panels, parameter_panel = figure.subplots(1, panel_count, squeeze=False)[0]
    for axes, key in zip(curve_panels, log_keys, strict=True):
        for color, log in logs:
            if key in log:
                axes.plot(log["epoch"], log[key], color=color, linewidth=1, marker=".", markersize=4, alpha=0.8)
        axes.set(xlabel="epoch", ylabel=curve_labels[key])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    _plot_scores(parameter_panel, comparison.methods, column, colors)
    return render_svg(figure)


def _plot_scores(axes: Axes, methods: Sequence[Method], column: ScoreColumn, colors: dict[Method, str]) -> None:
    points_by_color = defaultdict(list)
    for method in reversed(methods):  # The first methods are drawn on top.
        results = method.datasets.get(column.dataset)
        statistics = results.aggregate_score(column.protocol, column.metric) if results else None
        if method.experiment and statistics:
            point = (method.experiment.parameters_millions, statistics.mean, statistics.deviation or 0)
            points_by_color[colors.get(method, _OTHER_METHOD_COLOR)].append(point)
    all_parameter_counts: list[float] = []
    for color, points in points_by_color.items():
        parameter_counts, means, deviations = zip(*points, strict=True)
        axes.errorbar(parameter_counts, means, deviations, fmt="o", color=color)
        all_parameter_counts += parameter_counts
    if all_parameter_counts and max(all_parameter_counts) > _MIN_LOG_SCALE_RATIO * min(all_parameter_counts):
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
    axes.set(xlabel="trained parameters (M)", ylabel=f"{column.dataset} {format_metric_name(column.metric)}")
    axes.margins(0.15)
    axes.grid(alpha=0.3)


def _read_log(path: Path) -> dict[str, list[float]]:
    """Return the columns of a `log.csv`, with NaN for an empty cell. Empty if the file does not exist."""
    if not path.is_file():
        return {}
    try:
        rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        return {key: [float(row[key] or "nan") for row in rows] for key in ("epoch", *rows[0])}
    except (ValueError, KeyError, IndexError, TypeError, csv.Error) as error:
        raise InputError(f"{path} is damaged, expected a row of numbers per epoch. Restore or remove it.") from error
