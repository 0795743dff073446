"""Builds the paper's tables, with the closest experiment below each published row."""

from collections.abc import Sequence

from lowlevel_seg.published.departures import ConfigDeparture
from lowlevel_seg.published.tables import PublishedColumn, PublishedRow, PublishedTable
from lowlevel_seg.reporting.experiments import Departure, Experiment, detect_superseded
from lowlevel_seg.reporting.table import (
    PARAMETERS_HEADING,
    SEED_STATISTICS_NOTE,
    ColumnHeading,
    Table,
    TableCell,
    TableRow,
    format_metric_name,
    format_seed_statistics,
    format_value,
    provenance_to_record,
    statistics_to_record,
)


def has_matching_experiment(published_table: PublishedTable, experiments: Sequence[Experiment]) -> bool:
    """Return whether any experiment has a score for a cell of the table."""
    columns = published_table.flat_columns
    return any(
        published_table.find_row(experiment.config) and any(_has_score(experiment, column) for column in columns)
        for experiment in experiments
    )


def build_comparison_table(name: str, published_table: PublishedTable, experiments: Sequence[Experiment]) -> Table:
    """Build a table with the published value, the measured value and their difference for each method."""
    columns = published_table.flat_columns
    headings = [ColumnHeading(column.dataset, format_metric_name(column.metric)) for column in columns]
    if any(row.parameters_millions for row in published_table.rows):
        headings.insert(0, PARAMETERS_HEADING)
    note = f"Ours under the paper protocol; blank where not run. {SEED_STATISTICS_NOTE} {published_table.note}".strip()
    table = Table(name, published_table.title, note, ["Method", ""], headings)

    matches = [(experiment, published_table.find_row(experiment.config)) for experiment in experiments]
    for published_row in published_table.rows:
        candidates = [experiment for experiment, matched_row in matches if matched_row == published_row]
        _add_method_rows(table, published_row, columns, candidates)
    return table


def _add_method_rows(
    table: Table, published_row: PublishedRow, columns: Sequence[PublishedColumn], candidates: Sequence[Experiment]
) -> None:
    experiment_per_column = [_select_closest_experiment(candidates, column) for column in columns]
    selected_experiments = [experiment for experiment in experiment_per_column if experiment is not None]
    published_cells = []
    measured_cells = []
    difference_cells = []
    if published_row.parameters_millions:
        parameter_counts = dict.fromkeys(f"{experiment.parameters_millions:.2f}" for experiment in selected_experiments)
        published_cells.append(TableCell(f"{published_row.parameters_millions:.2f}"))
        measured_cells.append(TableCell(" / ".join(parameter_counts)))
        difference_cells.append(TableCell())

    for column, published_value, experiment in zip(columns, published_row.values, experiment_per_column, strict=True):
        statistics = None
        marker = ""
        if experiment is not None:
            statistics = experiment.aggregate_score(column.dataset, "paper", column.metric)
            marker = table.add_footnote(experiment.list_departures(column.dataset))
        difference = None
        if statistics is not None and published_value is not None:
            difference = statistics.mean - published_value
        published_cells.append(TableCell(format_value(published_value, column.metric)))
        measured_cells.append(TableCell(format_seed_statistics(statistics, column.metric), marker))
        difference_cells.append(TableCell(format_value(difference, column.metric, "+"), marker))
        table.records.append(
            {
                "method": published_row.label,
                "dataset": column.dataset,
                "metric": column.metric,
                "paper": published_value,
                **statistics_to_record(statistics),
                "difference": difference,
                "paper_millions": published_row.parameters_millions,
                **provenance_to_record(experiment, column.dataset),
            }
        )

    table.rows.append(TableRow([published_row.label, "paper"], published_cells, "paper"))
    if published_row.overrides is not None:
        table.rows.append(TableRow(["", "ours"], measured_cells))
    if selected_experiments:
        table.rows.append(TableRow(["", "difference"], difference_cells, "difference"))


def _select_closest_experiment(candidates: Sequence[Experiment], column: PublishedColumn) -> Experiment | None:
    """Select by departures, recency and seed count. Using the scores would be selection on test data."""
    scored_experiments = [experiment for experiment in candidates if _has_score(experiment, column)]
    if not scored_experiments:
        return None

    distances = []
    for experiment, is_superseded in zip(scored_experiments, detect_superseded(scored_experiments), strict=True):
        departures = experiment.list_departures(column.dataset)
        major_count = sum(not _is_precision_departure(departure) for departure in departures)
        distances.append((major_count, len(departures), is_superseded, -len(experiment.runs)))
    return scored_experiments[distances.index(min(distances))]


def _has_score(experiment: Experiment, column: PublishedColumn) -> bool:
    return experiment.task == column.task and bool(experiment.aggregate_score(column.dataset, "paper", column.metric))


def _is_precision_departure(departure: Departure) -> bool:
    return isinstance(departure, ConfigDeparture) and departure.key == "trainer.precision"
