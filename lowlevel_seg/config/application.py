"""Runs a function as a Hydra application, which provides `--cfg`, `--info`, `-m` and the launchers.

This module does not import pydantic, so that `--help` stays fast.
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from lowlevel_seg.config.errors import CONFIG_FILE_ERRORS, HYDRA_ERRORS, format_composition_error
from lowlevel_seg.config.hydra_context import HYDRA_VERSION_BASE
from lowlevel_seg.config.presets import CONFIG_DIRECTORY
from lowlevel_seg.errors import InputError

_BOOLEAN_FLAGS = (
    ("--help", "-h"),
    ("--hydra-help",),
    ("--version",),
    ("--resolve",),
    ("--run", "-r"),
    ("--multirun", "-m"),
    ("--shell-completion", "-sc"),
)
_VALUE_FLAGS = (
    ("--cfg", "-c"),
    ("--package", "-p"),
    ("--config-path", "-cp"),
    ("--config-name", "-cn"),
    ("--config-dir", "-cd"),
    ("--experimental-rerun",),
)


def parse_hydra_arguments(arguments: Sequence[str]) -> Namespace:
    """Parse Hydra's documented flags and the `overrides`. Hydra has no public parser for them."""
    parser = ArgumentParser(add_help=False)
    parser.add_argument("overrides", nargs="*")
    for names in _BOOLEAN_FLAGS:
        parser.add_argument(*names, action="store_true")
    for names in _VALUE_FLAGS:
        parser.add_argument(*names)
    parser.add_argument("--info", "-i", nargs="?", const="all")
    return parser.parse_args(arguments)


def needs_application(cli_arguments: Namespace) -> bool:
    """Return whether a flag or a `hydra` override needs `hydra.main`, which composes the config twice."""
    has_flag = any(value for name, value in vars(cli_arguments).items() if name not in ("overrides", "config_dir"))
    return has_flag or any(override.lstrip("+~").startswith("hydra") for override in cli_arguments.overrides)


def run_application(config_name: str, arguments: Sequence[str], callback: Callable[[DictConfig], None]) -> None:
    """Call `callback` with `conf/CONFIG_NAME.yaml` composed with `arguments`, once per combination under `-m`."""
    original_argv = sys.argv
    is_composed = False

    def run_task(config: DictConfig) -> None:
        nonlocal is_composed
        is_composed = True
        sys.argv = original_argv  # Lightning starts the other DDP processes from sys.argv.
        callback(config)

    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors instead of printing them and exiting.
    sys.argv = [f"lowlevel-seg {config_name}", *arguments]  # hydra.main takes its arguments only from sys.argv.
    try:
        hydra.main(str(CONFIG_DIRECTORY), config_name, version_base=HYDRA_VERSION_BASE)(run_task)()
    except (*HYDRA_ERRORS, *CONFIG_FILE_ERRORS) as error:
        if is_composed:  # The callback raised it, so it is not an error in the config.
            raise
        cli_arguments = parse_hydra_arguments(arguments)
        message = format_composition_error(error, config_name, cli_arguments.overrides, cli_arguments.config_dir)
        raise InputError(message) from error
    finally:
        sys.argv = original_argv


def recompose_application_config() -> DictConfig:
    """Compose the running application's config again, including the `hydra` node that a launcher requires."""
    hydra_config = HydraConfig.get()
    overrides = [*hydra_config.overrides.hydra, *hydra_config.overrides.task]
    return hydra.compose(hydra_config.job.config_name, overrides, return_hydra_config=True)
