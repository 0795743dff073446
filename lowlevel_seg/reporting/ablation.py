"""Builds the rain paper's ablation table from an evaluation with refinement. The paper's values are not public."""

from collections.abc import Mapping
from typing import Any

from lowlevel_seg.published.departures import list_refinement_departures
from lowlevel_seg.reporting.experiments import Departure, read_data_departures
from lowlevel_seg.reporting.table import (
    ColumnHeading,
    Table,
    TableCell,
    TableRow,
    format_departures,
    format_metric_name,
    format_value,
)
from lowlevel_seg.short_paths import shorten_path


def build_ablation_table(name: str, result: Mapping[str, Any]) -> Table:
    """Build a table with one row per dataset and refinement variant of `result`."""
    scores_by_row = {}
    for dataset, variants in result["ablation"].items():
        for variant, scores_by_protocol in variants.items():
            scores_by_row[dataset, variant] = scores_by_protocol["standard"]

    model_path = shorten_path(result["model"])
    sam_path = shorten_path(result["refine"]["weights"])
    note = f"{model_path}, refined with {sam_path}; standard protocol."
    first_scores = next(iter(scores_by_row.values()))
    headings = [ColumnHeading("", format_metric_name(metric)) for metric in first_scores]
    table = Table(name, f"Refinement by SAM: {result['task']}", note, ["Scored on", "Row"], headings)

    departures: list[Departure] = [*list_refinement_departures(result["refine"]), *read_data_departures(result)]
    marker = table.add_footnote(departures)
    departures_text = format_departures(departures)
    for (dataset, variant), scores in scores_by_row.items():
        cells = []
        for column_index, (metric, score) in enumerate(scores.items()):
            cells.append(TableCell(format_value(score, metric), marker if column_index == 0 else ""))
            table.records.append(
                {"dataset": dataset, "row": variant, "metric": metric, "ours": score, "departures": departures_text}
            )
        image_count = result["images"]["test"][dataset]
        table.rows.append(TableRow([f"{dataset} ({image_count})", variant], cells))
    return table
