"""Composes the files in `conf/` with overrides, and validates the result against the schema."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from lowlevel_seg.config import schema
from lowlevel_seg.config.errors import (
    CONFIG_FILE_ERRORS,
    HYDRA_ERRORS,
    format_composition_error,
    format_hydra_error,
    format_missing_key_error,
)
from lowlevel_seg.config.hydra_context import list_dotted_keys, open_hydra_config
from lowlevel_seg.config.overrides import prepare_overrides
from lowlevel_seg.config.presets import load_preset
from lowlevel_seg.errors import InputError, format_validation_error

_CONFIG_CLASSES: dict[str, type[schema.BaseConfig]] = {
    "train": schema.TrainConfig,
    "evaluate": schema.EvaluateConfig,
    "predict": schema.PredictConfig,
    "score": schema.ScoreConfig,
    "check": schema.CheckConfig,
    "report": schema.ReportConfig,
    "convert": schema.ConvertConfig,
    "export": schema.ExportConfig,
    "serve": schema.ServeConfig,
    "sweep": schema.SweepConfig,
}
_DEFAULT_TUNER = "evp"


def compose_config(
    subcommand: str, overrides: Sequence[str], config_directory: str | os.PathLike[str] | None = None
) -> Any:
    """Return the validated config that the command line would pass to a subcommand.

    Hydra may be initialized or not, on any directory. Its global state is the same after the call as before.

    Args:
        subcommand: The name of a subcommand, such as `train`.
        overrides: `key=value` strings, as the command line receives them from the shell.
        config_directory: A directory of additional config files, as with `--config-dir`.

    Returns:
        The subcommand's class from `lowlevel_seg.config.schema`, such as `TrainConfig`.

    Raises:
        InputError: If the subcommand, an override, a config file or the resulting config is invalid.
    """
    _validate_arguments(subcommand, overrides, config_directory)
    overrides = prepare_overrides(subcommand, overrides, is_sweep=False)
    try:
        with open_hydra_config(subcommand, overrides, config_directory) as config:
            return validate_config(subcommand, config)
    except (*HYDRA_ERRORS, *CONFIG_FILE_ERRORS) as error:
        raise InputError(format_composition_error(error, subcommand, overrides, config_directory)) from error
    except OSError as error:
        raise InputError(str(error)) from error


def compose_train_config(overrides: Sequence[str]) -> schema.TrainConfig:
    """Return a `train` config with empty `label` and `overrides`, for comparison with other runs."""
    return compose_config("train", [*overrides, "label=''", "overrides=[]"])


def validate_config(subcommand: str, config: DictConfig) -> Any:
    """Resolve a composed config, and convert it to the subcommand's schema class."""
    for key in config:
        if OmegaConf.is_missing(config, key):
            raise InputError(format_missing_key_error(str(key)))
    try:
        return _CONFIG_CLASSES[subcommand].model_validate(OmegaConf.to_container(config, resolve=True))
    except ValidationError as error:
        raise InputError(format_validation_error(error, config_keys=list_dotted_keys(config))) from error
    except HYDRA_ERRORS as error:
        raise InputError(format_hydra_error(error)) from error


@cache
def resolve_tuner_config(overrides: str) -> tuple[str, Any]:
    """Return the name and the resolved config of the tuner that the space-separated `overrides` select.

    Only the tuner's file is read: composing every row of the published tables with Hydra would take seconds.
    """
    values = dict(override.split("=") for override in overrides.split())
    name = values.pop("tuner", _DEFAULT_TUNER)
    preset = load_preset("tuner", name)
    if "tuner" not in preset:  # Files with `@package _global_` already have this level.
        preset = {"tuner": preset}
    config = OmegaConf.merge(preset, OmegaConf.from_dotlist([f"{key}={value}" for key, value in values.items()]))
    return name, OmegaConf.to_container(config.tuner, resolve=True)


def _validate_arguments(
    subcommand: str, overrides: Sequence[str], config_directory: str | os.PathLike[str] | None
) -> None:
    if subcommand not in _CONFIG_CLASSES:
        raise InputError(f"subcommand={subcommand} is unknown. Choose one of: {', '.join(_CONFIG_CLASSES)}.")
    if isinstance(overrides, str) or not all(isinstance(override, str) for override in overrides):
        raise InputError(f"overrides={overrides!r}: expected a list of key=value strings.")
    if config_directory is None:
        return
    if not os.path.isdir(config_directory):
        raise InputError(f"The config directory {config_directory} does not exist. Give a directory of config files.")
    if any(override.startswith("hydra.searchpath=") for override in overrides):
        raise InputError(f"hydra.searchpath conflicts with config_directory={config_directory}. Remove one of them.")
