"""Reads `tables.yaml`, and matches runs to its rows."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from lowlevel_seg.config.compose import resolve_tuner_config
from lowlevel_seg.config.schema import BaseConfig


class PublishedColumn(NamedTuple):
    """One metric on one test set."""

    task: str
    dataset: str
    metric: str


class PublishedRow(NamedTuple):
    """One method, with its published value for each column."""

    label: str
    overrides: str | None  # Space-separated overrides of `train`; None for a method that is not implemented here.
    parameters_millions: float | None  # Trainable parameters.
    values: list[float | None]


class PublishedTable(BaseConfig):
    """One table of the paper, and the name of the sweep that reproduces it."""

    title: str
    sweep: str
    overrides: str = ""  # The overrides common to all rows.
    note: str = ""
    columns: dict[str, dict[str, list[str]]]  # The metrics by task and dataset.
    rows: list[PublishedRow]

    @property
    def flat_columns(self) -> list[PublishedColumn]:
        """The columns, in the order of each row's values."""
        return [
            PublishedColumn(task, dataset, metric)
            for task, datasets in self.columns.items()
            for dataset, metrics in datasets.items()
            for metric in metrics
        ]

    @property
    def runnable_rows(self) -> list[PublishedRow]:
        """The rows that `train` can reproduce."""
        return [row for row in self.rows if row.overrides is not None]

    def find_row(self, config: Mapping[str, Any]) -> PublishedRow | None:
        """Return the row that matches a run's task, tuner and taps. Other differences are the run's `departures`."""
        if config["task"]["name"] not in self.columns:
            return None
        run_taps_first_block = config["backbone"].get("taps") == [0]
        table_taps_first_block = "backbone.taps=[0]" in self.overrides
        if run_taps_first_block != table_taps_first_block:
            return None
        for row in self.runnable_rows:
            _, tuner_config = resolve_tuner_config(row.overrides)
            if tuner_config == config["tuner"]:
                return row
        return None


@cache
def load_tables() -> dict[str, PublishedTable]:
    """Return the published tables by name."""
    entries = yaml.safe_load(Path(__file__).with_name("tables.yaml").read_text("utf-8"))
    return {name: PublishedTable.model_validate(entry) for name, entry in entries.items()}


def get_primary_column(task: str) -> PublishedColumn:
    """Return the task's first column in Table 6, which all its tables have, or in Table 3 for `shadow_sbu`."""
    tables = load_tables()
    columns = [*tables["table6"].flat_columns, *tables["table3"].flat_columns]
    return next(column for column in columns if column.task == task)


def list_published_metrics(task: str) -> list[str]:
    """List the metrics that the tables report for `task`. Empty for a task that they lack."""
    columns = [column for table in load_tables().values() for column in table.flat_columns]
    return list(dict.fromkeys(column.metric for column in columns if column.task == task))
