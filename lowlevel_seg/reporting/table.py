"""A report table that is independent of the output format, and the formatting of its values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from lowlevel_seg.reporting.experiments import Departure, Experiment, SeedStatistics

SEED_STATISTICS_NOTE = "Several seeds are given as mean ± standard deviation (seeds)."

_METRIC_DISPLAY_NAMES = {
    "f_beta": "F",
    "s_measure": "S",
    "e_measure": "E",
    "weighted_f": "wF",
    "miou": "mIoU",
    "iou": "IoU",
    "image_auc": "image AUC",
    "image_f1": "image F1",
    "image_false_positive_rate": "image FPR",
}
_PERCENTAGE_METRICS = ("ber", "shadow_error", "non_shadow_error")


class ColumnHeading(NamedTuple):
    """The heading of a value column."""

    dataset: str  # empty if the column belongs to no dataset
    name: str
    is_text: bool = False  # aligned left


PARAMETERS_HEADING = ColumnHeading("", "Trained (M)")


class TableCell(NamedTuple):
    """A formatted value."""

    text: str = ""
    footnote_marker: str = ""
    is_bold: bool = False


class TableRow(NamedTuple):
    """The label cells and value cells of one row."""

    labels: Sequence[str]
    cells: Sequence[TableCell]
    kind: Literal["paper", "ours", "difference"] = "ours"  # the row's CSS class


@dataclass
class Table:
    """Formatted rows for Markdown, LaTeX and HTML, and unrounded records for CSV."""

    name: str  # the stem of its file names
    title: str
    note: str
    label_headings: Sequence[str]
    column_headings: Sequence[ColumnHeading]
    rows: list[TableRow] = field(default_factory=list)
    footnotes: dict[str, str] = field(default_factory=dict)  # by marker
    records: list[dict[str, object]] = field(default_factory=list)
    _markers_by_text: dict[str, str] = field(default_factory=dict, init=False)

    def add_footnote(self, departures: Sequence[Departure]) -> str:
        """Add a footnote unless an equal one exists, and return its marker. Return "" if `departures` is empty."""
        if not departures:
            return ""
        text = f"Not a reproduction: {format_departures(departures)}."
        marker = self._markers_by_text.setdefault(text, f"†{len(self._markers_by_text) + 1}")
        self.footnotes[marker] = text
        return marker

    def list_dataset_spans(self) -> list[tuple[str, int]]:
        """List each dataset of the column headings with the number of adjacent columns that it spans."""
        datasets = [heading.dataset for heading in self.column_headings]
        return [(dataset, len(list(columns))) for dataset, columns in groupby(datasets)]

    def list_flat_headings(self) -> list[str]:
        """List one heading per column, for formats in which a dataset cannot span columns."""
        return [
            *self.label_headings,
            *(f"{heading.dataset} {heading.name}".strip() for heading in self.column_headings),
        ]


def format_departures(departures: Sequence[Departure]) -> str:
    """Join the text of `departures` into one line."""
    return "; ".join(map(str, departures))


def format_metric_name(metric: str) -> str:
    """Return the name under which the paper's tables show `metric`."""
    if metric in _METRIC_DISPLAY_NAMES:
        return _METRIC_DISPLAY_NAMES[metric]
    return metric.upper() if len(metric) <= 3 else metric.removeprefix("iou/")


def format_value(value: float | None, metric: str, sign: str = "") -> str:
    """Format `value` with as many decimals as the paper uses. `sign` is the sign option of a format specification."""
    if value is None:
        return ""
    decimal_count = 2 if metric in _PERCENTAGE_METRICS else 3
    return f"{value:{sign}z.{decimal_count}f}"


def format_seed_statistics(statistics: SeedStatistics | None, metric: str, stated_seed_count: int = 1) -> str:
    """Format the mean, the deviation of several seeds, and the seed count unless it is `stated_seed_count`."""
    if statistics is None:
        return ""
    mean = format_value(statistics.mean, metric)
    text = f"{mean} ± {format_value(statistics.deviation, metric)}" if statistics.seed_count > 1 else mean
    return text if statistics.seed_count == stated_seed_count else f"{text} ({statistics.seed_count})"


def statistics_to_record(statistics: SeedStatistics | None) -> dict[str, object]:
    """Return the CSV columns that hold a score."""
    if statistics is None:
        return {"ours": None, "deviation": None, "seeds": 0}
    return {"ours": statistics.mean, "deviation": statistics.deviation, "seeds": statistics.seed_count}


def provenance_to_record(experiment: Experiment | None, dataset: str) -> dict[str, object]:
    """Return the CSV columns that identify the experiment behind a score on `dataset`."""
    if experiment is None:
        return {"millions": None, "departures": None, "runs": None}
    return {
        "millions": experiment.parameters_millions,
        "departures": format_departures(experiment.list_departures(dataset)),
        "runs": "; ".join(run.short_path for run in experiment.runs),
    }
