"""Locates `conf/`, and reads its presets: the option files of each config group.

This module does not import Hydra or OmegaConf, because `lowlevel_seg.refine` must work without importing them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
_TASK_DEFAULTS_GROUP = "_task_defaults"


def _find_config_directory() -> Path:
    """Return `conf/`, which is inside the package in a wheel, and next to it in a checkout."""
    packaged_directory = _PACKAGE_DIRECTORY / "conf"
    return packaged_directory if packaged_directory.is_dir() else _PACKAGE_DIRECTORY.parent / "conf"


CONFIG_DIRECTORY = _find_config_directory()


def is_config_group(key: str) -> bool:
    """Return whether an override of `key` selects a config file rather than setting a value."""
    return key.startswith("hydra/") or (key.isidentifier() and (CONFIG_DIRECTORY / key).is_dir())


def list_presets(group: str, config_directories: Sequence[Path] = (CONFIG_DIRECTORY,)) -> list[str]:
    """Return the sorted names of a group's presets, except the internal ones that start with an underscore."""
    return sorted({path.stem for directory in config_directories for path in (directory / group).glob("[!_]*.yaml")})


def load_preset(group: str, name: str) -> dict[str, Any]:
    """Read a preset, shallowly merged over the presets in its defaults list. Interpolations are not resolved."""
    preset = yaml.safe_load((CONFIG_DIRECTORY / group / f"{name}.yaml").read_text("utf-8"))
    inherited_values: dict[str, Any] = {}
    for base_name in preset.pop("defaults", ()):
        if base_name != "_self_":
            inherited_values |= load_preset(group, base_name)
    return inherited_values | preset


def add_task_defaults(arguments: Sequence[str]) -> list[str]:
    """Insert the override that selects the task's default model and optimizer, if the task has any.

    The task's file cannot select them: `check` and `score` also read it, and do not have those groups.
    """
    task_indices = [index for index, argument in enumerate(arguments) if argument.startswith("task=")]
    if not task_indices:
        return list(arguments)
    index = task_indices[-1]
    task_name = arguments[index].removeprefix("task=")
    recipe_name = get_last_value(arguments, "recipe")
    available_names = list_presets(_TASK_DEFAULTS_GROUP)
    for name in (f"{task_name}_{recipe_name}", task_name):
        if name in available_names:
            return [*arguments[:index], f"+{_TASK_DEFAULTS_GROUP}={name}", *arguments[index:]]
    return list(arguments)


def add_default_data(arguments: Sequence[str]) -> list[str]:
    """Insert `data=folder` for a task that has no published dataset, unless `data` is given."""
    task_name = get_last_value(arguments, "task")
    if get_last_value(arguments, "data") or task_name not in list_presets("task"):
        return list(arguments)
    if load_preset("task", task_name)["train_sets"]:
        return list(arguments)
    index = list(arguments).index(f"task={task_name}")
    return [*arguments[:index], "data=folder", *arguments[index:]]


def get_last_value(arguments: Sequence[str], key: str) -> str:
    """Return the value of the last override of `key`, or an empty string."""
    values = [argument.removeprefix(f"{key}=") for argument in arguments if argument.startswith(f"{key}=")]
    return values[-1] if values else ""


def read_help_text(subcommand: str) -> str:
    """Return a subcommand's help. Hydra's own `--help` lists every config group first, which takes a second."""
    config = yaml.safe_load((CONFIG_DIRECTORY / f"{subcommand}.yaml").read_text("utf-8"))
    return config["hydra"]["help"]["header"]
