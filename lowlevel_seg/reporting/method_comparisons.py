"""Assembles, for each task, the methods that share a table, their baseline and their differences from it."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lowlevel_seg.errors import InputError, format_truncated_list, format_value_suggestion
from lowlevel_seg.reporting.columns import (
    ALL_METRICS,
    ColumnRequest,
    ScoreColumn,
    list_stored_metrics,
    match_metrics,
    select_columns,
)
from lowlevel_seg.reporting.differences import Difference, compare_methods
from lowlevel_seg.reporting.experiments import Experiment
from lowlevel_seg.reporting.methods import (
    Method,
    list_evaluated_methods,
    list_scored_methods,
    list_trained_methods,
    make_names_unique,
)
from lowlevel_seg.reporting.naming import name_experiments
from lowlevel_seg.reporting.stored_results import ResultFile

_MAX_PLOTTED_METHOD_COUNT = 10  # the number of Matplotlib's default colors
_DEFAULT_REQUEST = ColumnRequest()


class TaskExperiments(NamedTuple):
    """The experiments of one task, in table order."""

    names: dict[Experiment, str]  # unique
    omitted_settings: list[str]


@dataclass
class MethodComparison:
    """The methods of one table."""

    name: str  # the stem of its file names
    title: str
    methods: list[Method]  # the baseline is first
    columns: list[ScoreColumn]
    baseline: Method | None
    omitted_settings: Sequence[str]
    has_training_logs: bool

    @cached_property
    def differences(self) -> list[Difference]:
        """The difference of each other method from the baseline, on each column."""
        return compare_methods(self.methods, self.baseline, self.columns) if self.baseline else []

    @property
    def primary_columns(self) -> list[ScoreColumn]:
        """The first column of each dataset."""
        columns: dict[str, ScoreColumn] = {}
        for column in self.columns:
            columns.setdefault(column.dataset, column)
        return list(columns.values())

    @property
    def plotted_methods(self) -> list[Method]:
        """The methods that get a color and images."""
        return self.methods[:_MAX_PLOTTED_METHOD_COUNT]


def name_experiments_by_task(experiments: Sequence[Experiment]) -> dict[str, TaskExperiments]:
    """Group experiments by task, name them, and sort them by parameter count and name."""
    experiments_by_task = defaultdict(list)
    for experiment in experiments:
        experiments_by_task[experiment.task].append(experiment)
    tasks = {}
    for task, task_experiments in experiments_by_task.items():
        names, omitted_settings = name_experiments(task_experiments)
        names = make_names_unique(names, [experiment.name for experiment in task_experiments])
        named_experiments = sorted(
            zip(task_experiments, names, strict=True),
            key=lambda item: (item[0].parameters_millions, _get_natural_sort_key(item[1])),
        )
        tasks[task] = TaskExperiments(dict(named_experiments), omitted_settings)
    return dict(sorted(tasks.items()))


def build_comparisons(
    experiments_by_task: Mapping[str, TaskExperiments],
    evaluations: Sequence[ResultFile] = (),
    score_files: Sequence[ResultFile] = (),
    baseline_name: str | None = None,
    request: ColumnRequest = _DEFAULT_REQUEST,
) -> list[MethodComparison]:
    """Build two comparisons per task: of its runs and saved predictions, and of its evaluations. Omit empty ones.

    Raises:
        InputError: If the baseline, or a requested dataset or metric, is in none of them.
    """
    tasks = sorted({*experiments_by_task, *(file.content["task"] for file in (*evaluations, *score_files))})
    comparisons = []
    for task_number, task in enumerate(tasks, 1):
        names, omitted_settings = experiments_by_task.get(task, TaskExperiments({}, []))
        methods_by_kind = {
            "experiments": list_trained_methods(names) + list_scored_methods(_filter_by_task(score_files, task)),
            "evaluations": list_evaluated_methods(_filter_by_task(evaluations, task), names),
        }
        for kind, methods in methods_by_kind.items():
            unique_names = make_names_unique([method.name for method in methods], [method.source for method in methods])
            for method, name in zip(methods, unique_names, strict=True):
                method.name = name
            baseline = _select_baseline(methods, baseline_name)
            methods.sort(key=lambda method: method is not baseline)
            comparison = MethodComparison(
                name=format_table_name(kind, task, task_number),
                title=f"{kind.capitalize()}: {task}",
                methods=methods,
                columns=select_columns(task, methods, request),
                baseline=baseline,
                omitted_settings=omitted_settings,
                has_training_logs=kind == "experiments",
            )
            comparisons.append(comparison)
    _validate_request(comparisons, baseline_name, request)
    return [comparison for comparison in comparisons if comparison.columns]


def format_table_name(kind: str, task: str, task_number: int) -> str:
    """Return a valid file name for a table of one task."""
    return f"{kind}_{task if task.isidentifier() else task_number}"


def _get_natural_sort_key(name: str) -> list[str | float]:
    """Return a key under which `r=4` precedes `r=16`."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?)", name)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _filter_by_task(files: Sequence[ResultFile], task: str) -> list[ResultFile]:
    return [file for file in files if file.content["task"] == task]


def _select_baseline(methods: Sequence[Method], baseline_name: str | None) -> Method | None:
    """Find the method by its name, by a run directory, or by words of its name. Of two, default to the first."""
    if baseline_name is None:
        return methods[0] if len(methods) == 2 else None
    directory = Path(baseline_name).expanduser().resolve()
    words = set(baseline_name.split())
    matches = (
        [method for method in methods if method.name == baseline_name]
        or [method for method in methods if _has_run_directory(method, directory)]
        or [method for method in methods if words <= _list_words(method.name)]
    )
    if len({method.experiment or method.model_location or method for method in matches}) > 1:
        raise InputError(
            f"baseline={baseline_name} matches {len(matches)} experiments, expected one. "
            f"Give one of: {_format_names(matches)}."
        )
    # Of one experiment's evaluations, select the first that shares the most conditions with the other methods.
    other_conditions = [method.conditions for method in methods if method not in matches]
    return max(
        matches,
        key=lambda method: sum(len(method.conditions & conditions) for conditions in other_conditions),
        default=None,
    )


def _has_run_directory(method: Method, directory: Path) -> bool:
    runs = method.experiment.runs if method.experiment else ()
    return any(run.directory.path.resolve() == directory for run in runs)


def _list_words(name: str) -> set[str]:
    """Return the words of a name, and the value of each that has the form `key=value`."""
    return {part for word in name.split() for part in (word, word.partition("=")[2])}


def _format_names(methods: Sequence[Method]) -> str:
    return format_truncated_list(list(dict.fromkeys(method.name for method in methods)), separator="; ")


def _validate_request(
    comparisons: Sequence[MethodComparison], baseline_name: str | None, request: ColumnRequest
) -> None:
    methods = [method for comparison in comparisons for method in comparison.methods]
    if baseline_name is not None and not any(comparison.baseline for comparison in comparisons):
        raise InputError(
            f"baseline={baseline_name} matches no experiment. "
            f"Give a run directory, or one of: {_format_names(methods)}."
        )
    stored_metrics = list_stored_metrics(methods)
    for metric in request.metrics:
        if metric != ALL_METRICS and not match_metrics(metric, stored_metrics):
            raise InputError(_format_unknown_value("metrics", metric, stored_metrics))
    stored_datasets = list(dict.fromkeys(dataset for method in methods for dataset in method.datasets))
    for dataset in request.datasets:
        if dataset not in stored_datasets:
            raise InputError(_format_unknown_value("datasets", dataset, stored_datasets))


def _format_unknown_value(key: str, value: str, stored_values: Sequence[str]) -> str:
    return (
        f"{key}={value} is in none of the results. Choose from: {format_truncated_list(stored_values, 20)}."
        f"{format_value_suggestion(key, value, stored_values)}"
    )
