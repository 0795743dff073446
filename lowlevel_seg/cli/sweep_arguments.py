"""Detects a sweep, and separates its overrides from those of its jobs."""

from argparse import Namespace
from typing import NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser

from lowlevel_seg.config.overrides import SWEEP_KEYS, quote_override
from lowlevel_seg.errors import InputError

_UNSUPPORTED_PREFIXES = ("hydra/sweeper", "hydra.sweeper", "hydra.sweep.")


class SweepArguments(NamedTuple):
    """The overrides of a sweep's command line, by the config that they apply to."""

    sweep_overrides: list[str]
    job_overrides: list[str]


def is_sweep(cli_arguments: Namespace) -> bool:
    """Return whether the arguments of `train` request a sweep, with `-m` or with a key of the sweep config."""
    information_flags = (
        cli_arguments.help,
        cli_arguments.hydra_help,
        cli_arguments.version,
        cli_arguments.cfg,
        cli_arguments.info,
        cli_arguments.shell_completion,
    )
    if any(information_flags):
        return False
    return cli_arguments.multirun or any(map(_is_sweep_option, cli_arguments.overrides))


def split_sweep_arguments(cli_arguments: Namespace) -> SweepArguments:
    """Quote each override, and assign it to the sweep or to its jobs."""
    sweep_overrides = []
    job_overrides = []
    for argument in cli_arguments.overrides:
        override = quote_override(argument, is_sweep=True)
        if override.lstrip("+").startswith(_UNSUPPORTED_PREFIXES):
            raise InputError(f"{override} would be ignored. List the values as r=4,16, and the directory as runs=DIR.")
        if override.startswith("sweep=") and "[" not in override:
            sweep_overrides.append(f"sweep=[{override.removeprefix('sweep=')}]")
        elif _is_sweep_option(override):
            sweep_overrides.append(override)
        else:
            job_overrides.append(override)
        if override.startswith("runs=") and _has_single_value(override):
            sweep_overrides.append(override)  # The logs are written next to the run directories.
    return SweepArguments(sweep_overrides, job_overrides)


def _is_sweep_option(override: str) -> bool:
    key = override.partition("=")[0].lstrip("+~")
    return key in SWEEP_KEYS or key.startswith("hydra.launcher.")


def _has_single_value(override: str) -> bool:
    return "${" not in override and not OverridesParser.create().parse_override(override).is_sweep_override()
