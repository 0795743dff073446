"""Converts the errors of Hydra, OmegaConf and the YAML parser to one-line messages."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import GrammarParseError, OmegaConfBaseException

from lowlevel_seg.config.hydra_context import list_dotted_keys, open_hydra_config
from lowlevel_seg.config.overrides import SWEEP_KEYS
from lowlevel_seg.config.presets import CONFIG_DIRECTORY, is_config_group, list_presets
from lowlevel_seg.errors import format_unknown_key_error, format_value_suggestion

HYDRA_ERRORS = (HydraException, OmegaConfBaseException)
#: What Hydra propagates for a malformed file. `ValueError` covers `UnicodeDecodeError` and an invalid defaults list.
CONFIG_FILE_ERRORS = (yaml.YAMLError, ValueError)

# Hydra has no exception classes for these two errors.
_UNKNOWN_KEY_PATTERN = re.compile(r"Could not override '(?P<key>[^']+)'")
_AMBIGUOUS_VALUE_PATTERN = re.compile(r"Ambiguous value for argument '(?P<key>[^=]+)=(?P<value>.+)'")


def format_composition_error(
    error: Exception, config_name: str, overrides: Sequence[str], config_directory: str | os.PathLike[str] | None
) -> str:
    """Return the message for an error that was raised while composing `config_name` with `overrides`."""
    directories = [CONFIG_DIRECTORY]
    if config_directory is not None:
        directories.append(Path(config_directory))
    if isinstance(error, CONFIG_FILE_ERRORS) and not isinstance(error, HydraException):
        return _format_config_file_error(error, directories)
    known_keys = []
    if _UNKNOWN_KEY_PATTERN.match(str(error)):
        known_keys = _list_known_keys(config_name, overrides, config_directory)
    return format_hydra_error(error, directories, known_keys)


def format_hydra_error(
    error: Exception, config_directories: Sequence[Path] = (CONFIG_DIRECTORY,), known_keys: Collection[str] = ()
) -> str:
    """Return the message for one of `HYDRA_ERRORS`."""
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        return _format_unknown_option_error(error.missing_cfg_file, config_directories)
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot parse {error.override}. Write overrides as key=value and lists as key=[a,b], "
            """and quote a value with punctuation twice: "key='a (b)'"."""
        )
    if isinstance(error.__cause__, GrammarParseError):
        return f"{error.__cause__.full_key} has a malformed interpolation in its config file. Write it as ${{key}}."
    if match := _UNKNOWN_KEY_PATTERN.match(str(error)):
        return format_unknown_key_error(match["key"], known_keys)
    if match := _AMBIGUOUS_VALUE_PATTERN.match(str(error)):
        return f"Write a list as {match['key']}=[{match['value']}], or add -m to run once with each value."
    return str(error).partition("\n")[0]


def format_missing_key_error(key: str) -> str:
    """Return the message for a required key that has no value."""
    return f"Give {key}=... {_format_options(list_presets(key)) or 'See --help.'}"


def _format_unknown_option_error(config_path: str, config_directories: Sequence[Path]) -> str:
    group, _, option = config_path.partition("/")
    if option.startswith("launcher/"):
        return f"hydra/{option} is not installed. For submitit_slurm, pip install hydra-submitit-launcher."
    options = list_presets(group, config_directories)
    remedy = format_value_suggestion(group, option, options)
    if group == "data" and not remedy:
        remedy = " Pass the path of a directory as data_root."
    return f"{group}={option} is unknown. {_format_options(options)}{remedy}"


def _format_options(options: Sequence[str]) -> str:
    return f"Choose one of: {', '.join(options)}." if options else ""


def _format_config_file_error(error: Exception, config_directories: Sequence[Path]) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        mark = error.problem_mark
        return f"{mark.name} is not valid YAML: {error.problem}. Correct line {mark.line + 1}."
    if isinstance(error, UnicodeDecodeError):
        # The error holds the undecodable bytes, but not the path.
        paths = (path for directory in config_directories for path in directory.rglob("*.yaml"))
        path = next((path for path in paths if error.object in path.read_bytes()), "A config file")
        return f"{path} is not UTF-8. Save it in that encoding."
    return f"Cannot compose the config: {' '.join(str(error).split())}. Correct that file or override."


def _list_known_keys(
    config_name: str, overrides: Sequence[str], config_directory: str | os.PathLike[str] | None
) -> list[str]:
    """List the keys and groups that exist with the selected group options, or with the defaults if those fail."""
    group_overrides = [override for override in overrides if is_config_group(override.partition("=")[0].lstrip("+"))]
    sweep_keys = SWEEP_KEYS if config_name == "train" else ()
    for selected_overrides in (group_overrides, []):
        with (
            suppress(*HYDRA_ERRORS, *CONFIG_FILE_ERRORS),
            open_hydra_config(config_name, selected_overrides, config_directory) as config,
        ):
            groups = [group for group in HydraConfig.get().runtime.choices if not group.startswith("_")]
            return [*list_dotted_keys(config), *groups, *sweep_keys]
    return []
