"""Names each experiment by its `name`, or by the settings in which it differs from the others of its task."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import yaml

from lowlevel_seg.config.presets import CONFIG_DIRECTORY, list_presets, load_preset
from lowlevel_seg.config.schema import HASH_EXCLUDED_FIELDS
from lowlevel_seg.published.departures import flatten_mapping, format_override_value
from lowlevel_seg.reporting.experiments import Experiment
from lowlevel_seg.short_paths import shorten_path

_MAX_EXPLICIT_SETTING_COUNT = 3  # With more varying settings, a name omits those that have their usual value.
_DIGEST_LENGTH = 8
_PATH_KEYS = ("init", "negatives", "unlabelled")
# These repeat another key, or follow from it.
_DERIVED_KEYS = ("r", "optimizer.lr", "decoder.classes", "decoder.prior")
_COMPONENT_GROUPS = ("tuner", "backbone", "decoder", "data", "semi", "optimizer", "scheduler")


class _SettingKey(NamedTuple):
    scope: str  # The component whose argument this is, such as `tuner=evp`. Empty for a key that all experiments have.
    name: str


_TUNER_KEY = _SettingKey("", "tuner")
_Settings = dict[_SettingKey, str]


class ExperimentNames(NamedTuple):
    """One name per experiment, and the values that the names leave out."""

    names: list[str]
    omitted_settings: list[str]


def name_experiments(experiments: Sequence[Experiment]) -> ExperimentNames:
    """Name the experiments of one task. Two with equal settings get equal names."""
    has_several_datasets = len({experiment.result.get("data_digest") for experiment in experiments}) > 1
    all_settings = [_list_settings(experiment, has_several_datasets) for experiment in experiments]
    varying_values = _count_varying_values(all_settings)
    majority_values = {}
    if len(varying_values) > _MAX_EXPLICIT_SETTING_COUNT:
        majority_values = _find_majority_values(varying_values)
    names = []
    for settings in all_settings:
        keys = [key for key in settings if key in varying_values and settings[key] != majority_values.get(key)]
        names.append(_format_settings(settings, keys or [_TUNER_KEY]))

    indices_by_given_name = defaultdict(list)
    for index, experiment in enumerate(experiments):
        if experiment.given_name:
            indices_by_given_name[experiment.given_name].append(index)
    for given_name, indices in indices_by_given_name.items():
        varying_keys = _count_varying_values([all_settings[index] for index in indices])
        for index in indices:
            keys = [key for key in all_settings[index] if key in varying_keys]
            names[index] = f"{given_name} {_format_settings(all_settings[index], keys)}".strip()

    if all(experiment.given_name for experiment in experiments):
        return ExperimentNames(names, [])
    return ExperimentNames(names, list(dict.fromkeys(f"{key.name}={value}" for key, value in majority_values.items())))


def _format_settings(settings: _Settings, keys: Sequence[_SettingKey]) -> str:
    return " ".join(f"{key.name}={settings[key]}" for key in keys)


def _count_varying_values(all_settings: Sequence[_Settings]) -> dict[_SettingKey, Counter[str | None]]:
    """Count the values of each key that varies within its scope. None counts the experiments that lack the key."""
    scope_counts: Counter[str] = Counter()
    value_counts: dict[_SettingKey, Counter[str | None]] = defaultdict(Counter)
    for settings in all_settings:
        scope_counts.update({key.scope for key in settings})
        for key, value in settings.items():
            value_counts[key][value] += 1
    for key, counts in value_counts.items():
        if absent_count := scope_counts[key.scope] - counts.total():
            counts[None] = absent_count
    return {key: counts for key, counts in value_counts.items() if len(counts) > 1}


def _find_majority_values(varying_values: Mapping[_SettingKey, Counter[str | None]]) -> _Settings:
    """Return the value that most experiments have, for each key that has one and that none lacks."""
    majority_values = {}
    for key, counts in varying_values.items():
        ((value, count),) = counts.most_common(1)
        if value is not None and None not in counts and count > counts.total() / 2:
            majority_values[key] = value
    return majority_values


def _list_settings(experiment: Experiment, include_data_root: bool) -> _Settings:
    """Return the settings that can affect the scores, spelled as overrides."""
    config = experiment.runs[0].config
    values = config.model_dump(mode="json", exclude=HASH_EXCLUDED_FIELDS | {"seed": True})
    settings = {}
    for group, option in _get_component_options(experiment).items():
        scope = f"{group}={option}"
        settings[_SettingKey("", group)] = option
        for key, value in flatten_mapping(values.pop(group) or {}, f"{group}."):
            follows_epochs = key == "scheduler.T_max" and value == config.epochs
            if key not in _DERIVED_KEYS and not follows_epochs:
                settings[_SettingKey(scope, "r" if key == "tuner.r" else key)] = format_override_value(value)
        if group == "backbone":
            settings[_SettingKey(scope, "backbone.weights")] = shorten_path(config.backbone.weights or "null")
    if callbacks := values.pop("callbacks", {}):
        names = sorted(callbacks)
        settings[_SettingKey("", "callbacks")] = format_override_value(names if len(names) > 1 else names[0])
        for name in names:
            for key, value in flatten_mapping(callbacks[name], f"callbacks.{name}."):
                settings[_SettingKey(f"callbacks={name}", key)] = format_override_value(value)
    for class_path, digest in values.pop("component_digests", {}).items():
        settings[_SettingKey(class_path, f"source({class_path})")] = str(digest)[:_DIGEST_LENGTH]
    for key, value in flatten_mapping(values):
        if key not in _DERIVED_KEYS:
            settings[_SettingKey("", key)] = format_override_value(value)
    for key in (*_PATH_KEYS, "data_root") if include_data_root else _PATH_KEYS:
        if path := getattr(config, key):
            settings[_SettingKey("", key)] = shorten_path(path)
    return settings


def _get_component_options(experiment: Experiment) -> dict[str, str]:
    config = experiment.config
    backbone = config["backbone"]
    options = {
        "tuner": experiment.tuner_name,
        "backbone": _get_backbone_name(backbone["hub"] or backbone["architecture"]),
        "data": config["data"]["kind"],
        "semi": "u2pl" if config["semi"] else "none",
    }
    return {
        group: options.get(group) or _get_option_name(group, config[group]["_target_"]) for group in _COMPONENT_GROUPS
    }


@cache
def _get_backbone_name(hub_id: str) -> str:
    """Return the option that names `hub_id`, or else shorten an id such as `timm/resnet50.a1_in1k` to `resnet50`."""
    for option in list_presets("backbone"):
        preset = yaml.safe_load((CONFIG_DIRECTORY / "backbone" / f"{option}.yaml").read_bytes())
        if preset["backbone"].get("hub") == hub_id:
            return option
    return hub_id.rpartition("/")[2].partition(".")[0]


@cache
def _get_option_name(group: str, target: str) -> str:
    """Return the first option of a config group that builds the class `target`, or else the class name."""
    options = (option for option in list_presets(group) if load_preset(group, option).get("_target_") == target)
    return next(options, target.rpartition(".")[2])
