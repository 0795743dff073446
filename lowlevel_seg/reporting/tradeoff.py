"""Plots the paper's primary scores and the measured ones against the number of trainable parameters."""

from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from lowlevel_seg.published.tables import PublishedColumn, get_primary_column, load_tables
from lowlevel_seg.reporting.experiments import Experiment
from lowlevel_seg.reporting.svg import SVG_STYLE, render_svg
from lowlevel_seg.reporting.table import format_metric_name

_TUNER_MARKERS = {"evp": "o", "evpv2": "h", "vpt": "^", "adaptformer": "v", "lora": "D", "decoder": "s", "full": "P"}
_DEFAULT_MARKER = "X"
_PUBLISHED_COLOR = "#999999"
_REPRODUCTION_COLOR = "#0b62a4"
_DEPARTURE_COLOR = "#d9730d"
_COLOR_LABELS = {
    _PUBLISHED_COLOR: "the paper",
    _REPRODUCTION_COLOR: "ours",
    _DEPARTURE_COLOR: "ours, not a reproduction",
}


@rc_context(SVG_STYLE)
def draw_tradeoff(experiments: Sequence[Experiment]) -> bytes:
    """Return an SVG with one subplot per task, which also shows the published values of Tables 6 and 9."""
    tasks = list(load_tables()["table6"].columns)
    figure = Figure(figsize=(13, 3.9))
    spacing = {"left": 0.05, "right": 0.99, "bottom": 0.24, "top": 0.92, "wspace": 0.27}
    for axes, task in zip(figure.subplots(1, len(tasks), gridspec_kw=spacing), tasks, strict=True):
        column = get_primary_column(task)
        _plot_published_values(axes, column)
        _plot_experiments(axes, column, experiments)
        _format_axes(axes, column)
    _add_legend(figure)
    return render_svg(figure)


def _plot_published_values(axes: Axes, column: PublishedColumn) -> None:
    for table_name in ("table6", "table9"):
        table = load_tables()[table_name]
        column_index = table.flat_columns.index(column)
        for row in table.runnable_rows:
            tuner_name = str(row.overrides).removeprefix("tuner=")
            marker = _TUNER_MARKERS.get(tuner_name, _TUNER_MARKERS["evp"])
            axes.plot([row.parameters_millions or 0], [row.values[column_index] or 0], marker, color=_PUBLISHED_COLOR)


def _plot_experiments(axes: Axes, column: PublishedColumn, experiments: Sequence[Experiment]) -> None:
    for experiment in experiments:
        if experiment.task != column.task:
            continue
        statistics = experiment.aggregate_score(column.dataset, "paper", column.metric)
        if statistics is None:
            continue
        marker = _TUNER_MARKERS.get(experiment.tuner_name, _DEFAULT_MARKER)
        color = _DEPARTURE_COLOR if experiment.list_departures(column.dataset) else _REPRODUCTION_COLOR
        axes.errorbar(
            experiment.parameters_millions, statistics.mean, statistics.deviation, marker=marker, color=color, alpha=0.8
        )


def _format_axes(axes: Axes, column: PublishedColumn) -> None:
    axes.set(xscale="log", xlabel="trained parameters (M)", ylabel=format_metric_name(column.metric))
    axes.set_title(f"{column.task}: {column.dataset}")
    axes.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
    axes.grid(alpha=0.3)


def _add_legend(figure: Figure) -> None:
    handles = [Line2D([], [], color=color, linewidth=6, label=label) for color, label in _COLOR_LABELS.items()]
    for tuner_name, marker in _TUNER_MARKERS.items():
        handles.append(Line2D([], [], color="black", marker=marker, linestyle="", label=tuner_name))
    figure.legend(handles=handles, loc="lower center", ncols=len(handles), frameon=False)
