"""Builds one table per task with every stored score of every experiment."""

from collections.abc import Iterable, Mapping, Sequence

from lowlevel_seg.reporting.experiments import Experiment
from lowlevel_seg.reporting.table import (
    PARAMETERS_HEADING,
    SEED_STATISTICS_NOTE,
    ColumnHeading,
    Table,
    TableCell,
    TableRow,
    format_metric_name,
    format_seed_statistics,
    provenance_to_record,
    statistics_to_record,
)

_LABEL_HEADINGS = ("Experiment", "Scored on", "Protocol")


def build_task_table(table_name: str, task: str, names: Mapping[Experiment, str]) -> Table:
    """Build a table with a row for each experiment, dataset and protocol."""
    metrics = _list_metrics(names)
    headings = [PARAMETERS_HEADING, *(ColumnHeading("", format_metric_name(metric)) for metric in metrics)]
    table = Table(table_name, f"All scores: {task}", SEED_STATISTICS_NOTE, _LABEL_HEADINGS, headings)
    for experiment, name in names.items():
        _add_experiment_rows(table, experiment, name, metrics)
    return table


def _list_metrics(experiments: Iterable[Experiment]) -> list[str]:
    metrics = []
    for experiment in experiments:
        metrics.extend(experiment.list_metrics())
    return list(dict.fromkeys(metrics))


def _add_experiment_rows(table: Table, experiment: Experiment, name: str, metrics: Sequence[str]) -> None:
    tuner = experiment.tuner_description
    for dataset, scores_by_protocol in experiment.result["scores"].items():
        provenance = provenance_to_record(experiment, dataset) | {"experiment": name}
        for protocol, scores in scores_by_protocol.items():
            statistics_by_metric = {metric: experiment.aggregate_score(dataset, protocol, metric) for metric in metrics}
            cells = [TableCell(f"{experiment.parameters_millions:.2f}")]
            for metric, statistics in statistics_by_metric.items():
                cells.append(TableCell(format_seed_statistics(statistics, metric)))
            table.rows.append(TableRow([name, dataset, protocol], cells))
            for metric in scores:
                labels = {"tuner": tuner, "dataset": dataset, "protocol": protocol, "metric": metric}
                table.records.append({**labels, **statistics_to_record(statistics_by_metric[metric]), **provenance})
