"""Lists how a run's config differs from the paper's, so that the run is not reported as a reproduction."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from lowlevel_seg.config.compose import compose_train_config
from lowlevel_seg.config.presets import CONFIG_DIRECTORY, load_preset
from lowlevel_seg.config.schema import HASH_EXCLUDED_FIELDS, TrainConfig
from lowlevel_seg.data.departures import DataDeparture
from lowlevel_seg.published.tables import load_tables
from lowlevel_seg.short_paths import shorten_path

# The tuner selects the table row, so it is no departure. `_list_model_departures` compares backbone and decoder.
_EXCLUDED_FIELDS: dict[str, Any] = HASH_EXCLUDED_FIELDS | {
    **dict.fromkeys(("seed", "split_seed", "test", "tuner", "r", "backbone", "decoder", "compile"), True),
    **dict.fromkeys(("plugins", "component_digests"), True),  # The key that names an outside class is the departure.
    "task": {"metrics", "test_sets"},
    "data": {"test"},
    "optimizer": {"lr", "fused"},
}


class ConfigDeparture(NamedTuple):
    """One config key whose value differs from the paper's. Its text has the form of an override."""

    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


def list_config_departures(config: TrainConfig) -> list[ConfigDeparture]:
    """List the departures of a training config. A task with no published dataset has no paper, and so has none."""
    if not (CONFIG_DIRECTORY / "task" / f"{config.task.name}.yaml").is_file():
        return [ConfigDeparture("task", config.task.name)]
    if not _has_paper(config.task.name):
        return []
    table_overrides = load_tables()["table10"].overrides if config.backbone.taps == [0] else ""
    paper_config = _compose_paper_config(config.task.name, table_overrides)

    departures = _list_model_departures(config, paper_config) + _list_value_departures(config, paper_config)
    paths = {"init": config.init, "negatives": config.negatives, "unlabelled": config.unlabelled}
    for key, path in paths.items():
        if path:
            departures.append(ConfigDeparture(key, shorten_path(path)))
    return departures


def list_refinement_departures(refine_config: Mapping[str, Any]) -> list[ConfigDeparture]:
    """List the departures of a stored `refine` config from the preset `sam_paper`."""
    paper_config = load_preset("refine", "sam_paper")
    departures = []
    for key, value in refine_config.items():
        if key not in ("weights", "seed") and value != paper_config[key]:
            departures.append(ConfigDeparture(f"refine.{key}", str(value)))
    return departures


def filter_departures_by_dataset(dataset: str, records: Iterable[DataDeparture]) -> list[DataDeparture]:
    """Return the `DataDeparture` records that affect the scores on `dataset`: all but those of other test sets."""
    return [record for record in records if record.split != "test" or record.dataset == dataset]


def _list_model_departures(config: TrainConfig, paper_config: TrainConfig) -> list[ConfigDeparture]:
    departures = []
    backbone = config.backbone
    excluded_fields = {"weights", "licence"}
    if backbone.model_dump(exclude=excluded_fields) != paper_config.backbone.model_dump(exclude=excluded_fields):
        departures.append(ConfigDeparture("backbone", backbone.hub or backbone.architecture))
    # A local file is assumed to hold the backbone's pretrained weights, such as the authors' mit_b4.pth.
    if backbone.weights and backbone.weights != backbone.hub and not os.path.isabs(backbone.weights):
        departures.append(ConfigDeparture("backbone.weights", backbone.weights))

    decoder = config.decoder
    if {key: value for key, value in decoder.items() if key != "classes"} != paper_config.decoder:
        class_name = decoder["_target_"].rpartition(".")[2]
        arguments = ", ".join(f"{key} {value}" for key, value in decoder.items() if key != "_target_" and value)
        departures.append(ConfigDeparture("decoder", f"{class_name} ({arguments})"))
    return departures


def _list_value_departures(config: TrainConfig, paper_config: TrainConfig) -> list[ConfigDeparture]:
    values = _normalize_config(config)
    paper_values = _normalize_config(paper_config)
    departures = []
    if values["data.kind"] != paper_values["data.kind"]:
        # Another kind of data has other keys, so one departure replaces them all.
        departures.append(ConfigDeparture("data", format_override_value(values["data.kind"])))
        values = {key: value for key, value in values.items() if not key.startswith("data.")}
    for key, value in values.items():
        if value != paper_values.get(key):
            departures.append(ConfigDeparture(key, format_override_value(value)))
    return departures


def _normalize_config(config: TrainConfig) -> dict[str, Any]:
    """Return the compared values by dotted key, with one representation for equivalent values."""
    values = dict(flatten_mapping(config.model_dump(exclude=_EXCLUDED_FIELDS, by_alias=True)))
    implicit_defaults = {"scheduler.T_max": config.epochs, "data.train": config.task.train_sets}
    for key, default in implicit_defaults.items():
        if values.get(key) == default:
            values[key] = None
    values["trainer.devices"] = config.trainer.device_count
    values["trainer.precision"] = config.trainer.precision or "32-true"
    return values


@cache
def _has_paper(task: str) -> bool:
    return bool(load_preset("task", task)["train_sets"])


@cache
def _compose_paper_config(task: str, overrides: str) -> TrainConfig:
    return compose_train_config([f"task={task}", *overrides.split()])


def flatten_mapping(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each leaf."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten_mapping(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def format_override_value(value: Any) -> str:
    """Spell `value` as on the command line."""
    return json.dumps(value, separators=(",", ":"), default=str, ensure_ascii=False).replace('"', "")
