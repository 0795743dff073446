"""Selects the datasets, protocols and metrics that a table of methods shows."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from lowlevel_seg.metrics.functional.definitions import MetricDefinition, build_metric_definitions
from lowlevel_seg.published.tables import list_published_metrics
from lowlevel_seg.reporting.methods import Method

ALL_METRICS = "all"
_DEFAULT_METRIC_COUNT = 2  # of a task that the paper lacks
_IMAGE_LEVEL_METRICS = ("image_auc", "image_f1")


class ScoreColumn(NamedTuple):
    """One metric under one protocol on one dataset."""

    dataset: str
    protocol: str
    metric: str

    @property
    def per_image_heading(self) -> str:
        """The heading of its column in a per-image file."""
        return f"{self.protocol}/{self.metric}"

    def list_class_headings(self, header: Sequence[str]) -> list[str]:
        """List the headings of the per-class scores in `header`, if this score is their mean."""
        prefix = f"{self.protocol}/iou/"
        return [heading for heading in header if self.metric == "miou" and heading.startswith(prefix)]

    @property
    def is_image_level(self) -> bool:
        """Whether the metric compares the images with each other, so that it is no weighted mean of their scores."""
        return self.metric in _IMAGE_LEVEL_METRICS

    @property
    def includes_negatives(self) -> bool:
        """Whether the score covers the images of `negatives=`."""
        definition = _get_definition(self.protocol, self.metric)
        return bool(definition and definition.includes_negatives)

    @property
    def sign(self) -> int:
        """1 if a higher score is better, else -1."""
        definition = _get_definition(self.protocol, self.metric.removeprefix("image_"))
        return -1 if definition and definition.lower_is_better else 1

    @property
    def group_size(self) -> int:
        """The number of consecutive images that have one score in common."""
        definition = _get_definition(self.protocol, self.metric)
        return definition.group_size if definition else 1


class ColumnRequest(NamedTuple):
    """The user's choice of columns. An empty sequence selects the default."""

    datasets: Sequence[str] = ()
    protocols: Sequence[str] = ("standard",)
    metrics: Sequence[str] = ()


def select_columns(task: str, methods: Sequence[Method], request: ColumnRequest) -> list[ScoreColumn]:
    """Return the requested columns that any method has, by default the task's main metrics on the test sets."""
    stored_metrics = list_stored_metrics(methods)
    if ALL_METRICS in request.metrics:
        metrics = stored_metrics
    else:
        requested_metrics = request.metrics or _select_main_metrics(task, stored_metrics)
        metrics = [metric for name in requested_metrics for metric in match_metrics(name, stored_metrics)]

    defined_columns: set[ScoreColumn] = set()
    for method in methods:
        for dataset, results in method.datasets.items():
            for protocol, scores in results.seeds[0].scores.items():
                defined_columns.update(ScoreColumn(dataset, protocol, metric) for metric in scores)
    columns = [
        ScoreColumn(dataset, protocol, metric)
        for dataset in request.datasets or _select_default_datasets(methods)
        for protocol in request.protocols
        for metric in dict.fromkeys(metrics)
    ]
    return [column for column in columns if column in defined_columns]


def list_stored_metrics(methods: Sequence[Method]) -> list[str]:
    """List the metrics of any method, in stored order and without duplicates."""
    metrics: dict[str, object] = {}
    for method in methods:
        for results in method.datasets.values():
            for scores in results.seeds[0].scores.values():
                metrics.update(scores)
    return list(metrics)


def match_metrics(name: str, stored_metrics: Sequence[str]) -> list[str]:
    """Return the stored metrics that `name` selects. `iou` selects every `iou/CLASS`."""
    return [metric for metric in stored_metrics if name in (metric, metric.partition("/")[0])]


def _select_main_metrics(task: str, stored_metrics: Sequence[str]) -> list[str]:
    metrics = list_published_metrics(task)
    if not metrics:
        metrics = [metric for metric in stored_metrics if "/" not in metric][:_DEFAULT_METRIC_COUNT]
    return [*stored_metrics[:1], *metrics, *_IMAGE_LEVEL_METRICS]


def _select_default_datasets(methods: Sequence[Method]) -> list[str]:
    """Return the test sets, and the validation set of any method that has no test set."""
    datasets = []
    for method in methods:
        test_sets = [dataset for dataset, results in method.datasets.items() if not results.is_validation]
        datasets += test_sets or list(method.datasets)
    return list(dict.fromkeys(datasets))


@cache
def _get_definition(protocol: str, metric: str) -> MetricDefinition | None:
    return build_metric_definitions("paper" if protocol == "paper" else "standard").get(metric)
