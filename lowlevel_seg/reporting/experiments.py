"""Groups finished runs into experiments: sets of runs that differ only in their seed."""

import heapq
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from operator import itemgetter
from typing import Any, NamedTuple

from lowlevel_seg.config.compose import resolve_tuner_config
from lowlevel_seg.config.presets import list_presets
from lowlevel_seg.config.schema import HASH_EXCLUDED_FIELDS
from lowlevel_seg.data.departures import DataDeparture
from lowlevel_seg.published.departures import ConfigDeparture, filter_departures_by_dataset, list_config_departures
from lowlevel_seg.reporting.run_order import RunOrder, get_run_order
from lowlevel_seg.reporting.runs import Run

Departure = ConfigDeparture | DataDeparture


class SeedStatistics(NamedTuple):
    """One score, aggregated over seeds."""

    mean: float
    deviation: float | None  # the sample standard deviation; None for one seed
    seed_count: int


@dataclass(frozen=True, eq=False)
class Experiment:
    """Runs with equal configs and inputs, and distinct seeds."""

    runs: Sequence[Run]  # sorted by seed

    @property
    def result(self) -> Mapping[str, Any]:
        """The result of the first seed."""
        return self.runs[0].result

    @property
    def name(self) -> str:
        """The name of the first seed's run directory."""
        return self.runs[0].directory.path.absolute().name

    @property
    def given_name(self) -> str | None:
        """The `name` of the first seed that has one."""
        return next((run.config.name for run in self.runs if run.config.name), None)

    @property
    def task(self) -> str:
        """The name of the task."""
        return self.result["task"]

    @property
    def parameters_millions(self) -> float:
        """The number of trainable parameters, in millions."""
        return self.result["parameters"]["trainable"] / 1e6

    @cached_property
    def config(self) -> dict[str, Any]:
        """The config of the first seed, with the keys of `config.yaml`."""
        return self.runs[0].config.model_dump(mode="json", by_alias=True)

    @cached_property
    def config_key(self) -> str:
        """A key that is equal for experiments with equal configs."""
        return _build_config_key(self.runs[0])

    @cached_property
    def inputs_key(self) -> str:
        """A key that is equal for experiments with equal data and initial weights."""
        return _build_inputs_key(self.runs[0])

    @cached_property
    def order(self) -> RunOrder:
        """The sort key of the latest run."""
        return max(get_run_order(run.directory, run.result) for run in self.runs)

    @property
    def tuner_name(self) -> str:
        """The tuner's option name in `conf/tuner/`, or else its class name."""
        return _find_tuner_preset(self.config["tuner"]["_target_"])[0]

    @cached_property
    def tuner_description(self) -> str:
        """The tuner's name, followed by each argument that differs from its default."""
        name, defaults = _find_tuner_preset(self.config["tuner"]["_target_"])
        words = [name]
        for key, value in self.config["tuner"].items():
            if key != "_target_" and value != defaults.get(key):
                words.append(f"{key}={value}")
        return " ".join(words)

    @cached_property
    def _config_departures(self) -> list[ConfigDeparture]:
        return list_config_departures(self.runs[0].config)

    def list_departures(self, dataset: str) -> list[Departure]:
        """List the departures that affect the scores on `dataset`."""
        return [*self._config_departures, *filter_departures_by_dataset(dataset, read_data_departures(self.result))]

    def list_metrics(self) -> list[str]:
        """List the metrics of every dataset and protocol, in stored order and without duplicates."""
        metrics: list[str] = []
        for scores_by_protocol in self.result["scores"].values():
            for scores in scores_by_protocol.values():
                metrics.extend(scores)
        return list(dict.fromkeys(metrics))

    def aggregate_score(self, dataset: str, protocol: str, metric: str) -> SeedStatistics | None:
        """Aggregate a score over the seeds that define it, or return None if no seed does."""
        scores = []
        for run in self.runs:
            score = run.result["scores"].get(dataset, {}).get(protocol, {}).get(metric)
            if score is not None:
                scores.append(score)
        return aggregate_seeds(scores)


def aggregate_seeds(scores: Sequence[float]) -> SeedStatistics | None:
    """Aggregate one score per seed, or return None if there is none."""
    if not scores:
        return None
    deviation = statistics.stdev(scores) if len(scores) > 1 else None
    return SeedStatistics(statistics.fmean(scores), deviation, len(scores))


def read_data_departures(result: Mapping[str, Any]) -> list[DataDeparture]:
    """Return the `departure_records` of a result."""
    return [DataDeparture(**record) for record in result["departure_records"]]


def group_runs_by_config(runs: Sequence[Run]) -> list[Experiment]:
    """Group runs into experiments. A repeated seed starts another one, since it would understate the deviation."""
    runs_by_key: dict[tuple[str, str], dict[int, list[Run]]] = defaultdict(lambda: defaultdict(list))
    repeat_counts: Counter[tuple[tuple[str, str], int]] = Counter()
    for run in runs:
        key = (_build_config_key(run), _build_inputs_key(run))
        repeat_index = repeat_counts[key, run.config.seed]
        repeat_counts[key, run.config.seed] += 1
        runs_by_key[key][repeat_index].append(run)

    experiments = []
    for runs_by_repeat_index in runs_by_key.values():
        for seed_runs in runs_by_repeat_index.values():
            experiments.append(Experiment(sorted(seed_runs, key=lambda run: run.config.seed)))
    return experiments


def detect_superseded(experiments: Sequence[Experiment]) -> list[bool]:
    """Return for each experiment whether its config was run later on other inputs, such as corrected masks."""
    orders: dict[str, dict[str, RunOrder]] = defaultdict(dict)  # by config key, then by inputs key
    for experiment in experiments:
        order_by_inputs = orders[experiment.config_key]
        previous_order = order_by_inputs.get(experiment.inputs_key, experiment.order)
        order_by_inputs[experiment.inputs_key] = max(experiment.order, previous_order)

    # Two candidates suffice: at least one of a config's two latest inputs differs from any one experiment's.
    latest_inputs = {}
    for config_key, order_by_inputs in orders.items():
        latest_inputs[config_key] = heapq.nlargest(2, order_by_inputs.items(), key=itemgetter(1))

    def is_superseded(experiment: Experiment) -> bool:
        return any(
            inputs_key != experiment.inputs_key and order > experiment.order
            for inputs_key, order in latest_inputs[experiment.config_key]
        )

    return [is_superseded(experiment) for experiment in experiments]


@cache
def _find_tuner_preset(target: str) -> tuple[str, Mapping[str, Any]]:
    """Return the option name and the defaults of the tuner class `target`, or its class name and no defaults."""
    for option in list_presets("tuner"):
        name, defaults = resolve_tuner_config(f"tuner={option}")
        if defaults["_target_"] == target:
            return name, defaults
    return target.rpartition(".")[2], {}


def _build_config_key(run: Run) -> str:
    config = run.config.model_dump(mode="json", exclude=HASH_EXCLUDED_FIELDS | {"seed": True})
    return json.dumps(config, sort_keys=True)


def _build_inputs_key(run: Run) -> str:
    weights = run.result["backbone"]["fingerprint"] or run.result["backbone"]["weights"]
    data = [run.result.get(key) for key in ("data_digest", "images", "departure_records", "init")]
    return json.dumps([weights, *data], sort_keys=True)
