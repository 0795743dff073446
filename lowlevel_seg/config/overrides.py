"""Converts command-line arguments to overrides that Hydra's grammar accepts."""

import os
import re
from collections.abc import Sequence

from hydra.core.override_parser.types import Quote, QuotedString

from lowlevel_seg.config.presets import add_default_data, add_task_defaults, is_config_group

#: The keys of `train` that configure a sweep rather than its jobs.
SWEEP_KEYS = ("sweep", "dry_run", "parallel", "hydra/launcher")

#: The preset that `tuner=module.Class` selects, and likewise for the other components.
CUSTOM_PRESET = "_custom"

_COMPONENT_PATTERN = re.compile(r"(tuner|decoder|backbone)=((?:[^\W\d]\w*\.)+[^\W\d]\w*)")
_PATH_KEYS = frozenset(
    {"backbone.weights", "data_root", "init", "input", "masks", "model", "negatives", "predictions", "source"}
    | {"calibration", "csv", "output", "overlays", "refine.weights", "run_dir", "runs", "steps", "unlabelled"}
    | {"baseline", "regions", "data.extra_tests"}
)
_QUOTE_CHARACTERS = "'\""
_NON_STRING_PATTERN = re.compile(r"null|true|false|[\d.]+", re.IGNORECASE)
# A token is a quoted string, or the text between delimiters. A colon is a delimiter only in a dictionary.
_LIST_TOKEN_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|[^\s,\[\]()][^,\[\]()]*""")
_DICT_TOKEN_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|[^\s,\[\]{}:][^,\[\]{}:]*""")


def prepare_overrides(subcommand: str, arguments: Sequence[str], is_sweep: bool) -> list[str]:
    """Quote each override in `arguments`, and add the task's defaults for `train`. Flags pass through unchanged."""
    quoted_arguments = [quote_override(argument, is_sweep) for argument in arguments]
    if subcommand in ("train", "check"):
        quoted_arguments = add_default_data(quoted_arguments)
    if subcommand != "train":
        return quoted_arguments
    return add_task_defaults([override for argument in quoted_arguments for override in _expand_component(argument)])


def _expand_component(argument: str) -> list[str]:
    """Replace `tuner=module.Class` by the overrides that select that class, so that it needs no config file."""
    match = _COMPONENT_PATTERN.fullmatch(argument)
    if match is None:
        return [argument]
    group, target = match.groups()
    return [f"{group}={CUSTOM_PRESET}", f"{group}._target_={target}"]


def quote_override(argument: str, is_sweep: bool) -> str:
    """Add the quotes that Hydra's grammar requires around paths and non-ASCII text."""
    key, _, value = argument.partition("=")
    if key.lstrip("+") == "data.extra_tests" and value.startswith("{"):  # Hydra's dictionaries take no quoted keys.
        return _quote_path_override(f"{key}=[{value[1:-1].replace(': ', ':')}]", is_sweep)
    if key.removeprefix("++") in _PATH_KEYS:
        return _quote_path_override(argument, is_sweep)
    if key.startswith("-") or "${" in value:
        return argument
    if is_config_group(key.lstrip("+")) and _NON_STRING_PATTERN.fullmatch(value):
        return f"{key}={quote_string(value)}"  # Hydra then reports an unknown option instead of a type error.
    if value.isascii():
        return argument
    token_pattern = _DICT_TOKEN_PATTERN if value.startswith("{") else _LIST_TOKEN_PATTERN
    return f"{key}={token_pattern.sub(_quote_non_ascii_token, value)}"


def quote_string(text: str) -> str:
    """Return `text` as a quoted string of Hydra's override grammar."""
    return QuotedString(text, Quote.single).with_quotes()


def _quote_non_ascii_token(match: re.Match[str]) -> str:
    token = match[0]
    if token.isascii() or token[0] in _QUOTE_CHARACTERS:
        return token
    return quote_string(token.strip())


def _quote_path_override(argument: str, is_sweep: bool) -> str:
    """Quote the value, which may contain spaces, non-ASCII characters, parentheses, commas and `=`."""
    key, _, value = argument.partition("=")
    if value in ("", "null") or value[0] in _QUOTE_CHARACTERS:
        return argument
    if os.path.exists(os.path.expanduser(value)):  # Its commas and brackets are then part of the path.
        return f"{key}={quote_string(value)}"
    if value.startswith("[") and value.endswith("]"):
        return f"{key}=[{_quote_path_list(value[1:-1])}]"
    return f"{key}={_quote_path_list(value) if is_sweep else quote_string(value)}"


def _quote_path_list(paths: str) -> str:
    return ",".join(quote_string(path.strip().strip(_QUOTE_CHARACTERS)) for path in paths.split(","))
