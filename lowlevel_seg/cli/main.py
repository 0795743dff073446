"""Runs one subcommand, and reports invalid input without a traceback."""

import gc
import importlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from types import ModuleType

from omegaconf import DictConfig

from lowlevel_seg.cli.allocator import disable_malloc_trimming
from lowlevel_seg.cli.encoding import escape_unencodable_output, restart_in_utf8_mode
from lowlevel_seg.cli.log_handler import configure_logging
from lowlevel_seg.cli.sweep_arguments import is_sweep, split_sweep_arguments
from lowlevel_seg.config.application import needs_application, parse_hydra_arguments, run_application
from lowlevel_seg.config.errors import HYDRA_ERRORS, format_hydra_error
from lowlevel_seg.config.overrides import prepare_overrides
from lowlevel_seg.config.presets import read_help_text
from lowlevel_seg.errors import InputError
from lowlevel_seg.garbage_collection import pause_garbage_collection
from lowlevel_seg.plugins import allow_plugins

SUBCOMMAND_DESCRIPTIONS = {
    "train": "Train and test a model, or run a sweep with -m.",
    "evaluate": "Score a trained model on test sets.",
    "predict": "Write a model's prediction for each image.",
    "score": "Score saved predictions from any method against masks.",
    "check": "Inspect a dataset and report its defects.",
    "report": "Compare your experiments across seeds and images.",
    "convert": "Convert a checkpoint of the EVP authors to a model file.",
    "export": "Export a model to ONNX, or for the Hugging Face hub.",
    "serve": "Try models in a browser, or over HTTP.",
}
SUBCOMMANDS = tuple(SUBCOMMAND_DESCRIPTIONS)

_OVERRIDE_PATTERN = re.compile(r"[^-].*=")
_SIGINT_EXIT_CODE = 130


def run_subcommand(subcommand: str, arguments: Sequence[str] | None = None) -> None:
    """Compose the subcommand's config, and pass it to `run_command` in `lowlevel_seg.commands.SUBCOMMAND`.

    Args:
        subcommand: One of `SUBCOMMANDS`.
        arguments: Hydra's flags and the `key=value` overrides. Defaults to `sys.argv[1:]`.

    Raises:
        SystemExit: With the error message, if the input is invalid.
    """
    if arguments is None:
        arguments = sys.argv[1:]
    if arguments in (sys.argv[1:], sys.argv[2:]):  # Never re-execute a program that only calls this function.
        restart_in_utf8_mode()
    escape_unencodable_output()
    configure_logging()
    cli_arguments = parse_hydra_arguments(arguments)
    if cli_arguments.help:
        sys.stdout.write(read_help_text(subcommand))
        return
    with _exit_on_error():
        if subcommand == "train" and is_sweep(cli_arguments):
            sweep_overrides, job_overrides = split_sweep_arguments(cli_arguments)
            config_directory = cli_arguments.config_dir
            flags = [f"--config-dir={config_directory}"] if config_directory else []
            _run_under_hydra("sweep", [*flags, *sweep_overrides], job_overrides, config_directory)
            return
        if not needs_application(cli_arguments):
            from lowlevel_seg.config.compose import compose_config  # Imports pydantic, which --help does not need.

            _call_command(subcommand, compose_config(subcommand, cli_arguments.overrides, cli_arguments.config_dir))
            return
        arguments = prepare_overrides(subcommand, arguments, is_sweep=cli_arguments.multirun)
        if cli_arguments.multirun and subcommand != "train":
            _run_multirun(subcommand, arguments)
        else:
            _run_under_hydra(subcommand, arguments)


@contextmanager
def _exit_on_error() -> Iterator[None]:
    try:
        yield
    except HYDRA_ERRORS as error:
        sys.exit(f"error: {format_hydra_error(error)}")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(_SIGINT_EXIT_CODE)


def _run_multirun(subcommand: str, arguments: Sequence[str]) -> None:
    """Run Hydra's sweeper in a temporary directory, since it overwrites any multirun.yaml in `hydra.sweep.dir`."""
    override_indices = (index for index, argument in enumerate(arguments) if _OVERRIDE_PATTERN.match(argument))
    index = next(override_indices, len(arguments))  # argparse accepts the overrides only as one contiguous group.
    with TemporaryDirectory() as directory:
        _run_under_hydra(subcommand, [*arguments[:index], f"hydra.sweep.dir='{directory}'", *arguments[index:]])


def _run_under_hydra(name: str, arguments: Sequence[str], *extra_arguments: object) -> None:
    def run_with_config(hydra_config: DictConfig) -> None:
        from lowlevel_seg.config.compose import validate_config  # Imports pydantic, which --cfg does not need.

        with _exit_on_error():  # Otherwise Hydra catches the error first, and prints an additional line.
            _call_command(name, validate_config(name, hydra_config), *extra_arguments)

    run_application(name, arguments, run_with_config)


def _call_command(name: str, config: object, *extra_arguments: object) -> None:
    disable_malloc_trimming()
    with allow_plugins(getattr(config, "plugins", ())):
        _import_command(name).run_command(config, *extra_arguments)


def _import_command(name: str) -> ModuleType:
    """Import a command's module with garbage collection paused, which saves a third of the time for torch."""
    module_name = f"lowlevel_seg.commands.{name}"
    if module_name not in sys.modules:
        with pause_garbage_collection():
            importlib.import_module(module_name)
            gc.freeze()
    return sys.modules[module_name]
