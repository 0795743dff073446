"""`train_model` and `evaluate_model`: the subcommands as Python functions."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lowlevel_seg.cli.log_handler import configure_logging
from lowlevel_seg.config.compose import compose_config
from lowlevel_seg.config.keywords import convert_keywords
from lowlevel_seg.plugins import allow_plugins

if TYPE_CHECKING:
    from lightning import Callback


@dataclass(frozen=True)
class RunResult:
    """The outcome of `train_model` or `evaluate_model`.

    Attributes:
        scores: `{DATASET: {PROTOCOL: {METRIC: value}}}`, with None for an undefined score.
        model_path: The trained model file, or the `model` that was evaluated. None with `trainer.fast_dev_run`.
        run_directory: The directory of `result.json`. None if nothing was written.
        result: All entries of `result.json`.
        plugins: The modules that loading the model needs.
    """

    scores: dict[str, dict[str, dict[str, float | None]]]
    model_path: Path | None
    run_directory: Path | None
    result: Mapping[str, Any] = field(repr=False)
    plugins: Sequence[str] = ()


def train_model(
    *,
    callbacks: "str | Callback | Sequence[str | Callback]" = (),
    config_dir: str | os.PathLike[str] | None = None,
    **overrides: Any,
) -> RunResult:
    """Train and test a model, as the `train` command does. A finished run is returned without training.

    Args:
        callbacks: Lightning callbacks, or names from the `callbacks` config group.
        config_dir: A directory of additional config files, as with `--config-dir`.
        **overrides: The command's keys, such as `task="shadow"`. Give dotted keys as `**{"tuner.rank": 8}` or
            `trainer={"devices": 1}`. `tuner`, `decoder` and `backbone` also take a class, and `loss` a function.

    Raises:
        InputError: A key, a value or an input file is invalid.
    """
    from lowlevel_seg.commands.train import run_training  # Imports Lightning.

    callback_list: list[Any] = list(callbacks) if isinstance(callbacks, list | tuple) else [callbacks]
    if callback_names := [callback for callback in callback_list if isinstance(callback, str)]:
        overrides["callbacks"] = callback_names
    config = compose_config("train", convert_keywords(overrides), config_dir)
    _enable_default_logging()
    result, directory = run_training(config, [item for item in callback_list if not isinstance(item, str)])
    if directory is None:
        return RunResult(result["scores"], None, None, result)
    return RunResult(result["scores"], directory.model_path, directory.path, result, config.trusted_modules)


def evaluate_model(
    model: str | os.PathLike[str] | RunResult, *, config_dir: str | os.PathLike[str] | None = None, **overrides: Any
) -> RunResult:
    """Score a saved model, as the `evaluate` command does.

    Args:
        model: A run directory, a model file, a hub id, or the result of `train_model`.
        config_dir: A directory of additional config files, as with `--config-dir`.
        **overrides: The command's keys, as for `train_model`. `plugins` takes modules or their names.

    Raises:
        InputError: A key, a value or an input file is invalid.
    """
    from lowlevel_seg.commands.evaluate import run_command  # Imports Lightning.

    if isinstance(model, RunResult):
        overrides = {"plugins": list(model.plugins), **overrides, "model": model.model_path}
    else:
        overrides["model"] = model
    config = compose_config("evaluate", convert_keywords(overrides), config_dir)
    _enable_default_logging()
    with allow_plugins(config.plugins):
        result = run_command(config)
    return RunResult(result["scores"], config.model, config.output, result, config.plugins)


def _enable_default_logging() -> None:
    """Show progress in a program that has not configured `logging` itself."""
    if not logging.getLogger("lowlevel_seg").hasHandlers():
        configure_logging()
