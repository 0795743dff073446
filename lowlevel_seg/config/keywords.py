"""Converts Python keyword arguments to overrides in Hydra's grammar."""

import inspect
import os
import re
import sys
from collections.abc import Mapping
from numbers import Real
from types import ModuleType
from typing import Any

from lowlevel_seg.config.overrides import quote_string
from lowlevel_seg.errors import InputError

_BARE_VALUE_PATTERN = re.compile(r"(?!(null|true|false|inf|nan)$)[A-Za-z_][\w.]*", re.ASCII | re.IGNORECASE)


def convert_keywords(keywords: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Return one override per key. A dictionary stands for its dotted keys."""
    overrides = []
    for name, value in keywords.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            overrides += convert_keywords(value, f"{key}.")
        elif "." in key and not key.startswith(("+", "~")):
            overrides.append(f"++{key}={_format_value(key, value)}")  # The schema rejects an unknown key.
        else:
            overrides.append(f"{key}={_format_value(key, value)}")
    return overrides


def _format_value(key: str, value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, Real):
        return str(value)
    if isinstance(value, str | os.PathLike):
        text = os.fsdecode(value)
        return text if _BARE_VALUE_PATTERN.fullmatch(text) else quote_string(text.replace("${", "\\${"))
    if isinstance(value, list | tuple):
        return f"[{','.join(_format_value(key, item) for item in value)}]"
    if isinstance(value, ModuleType):
        return value.__name__
    if inspect.isclass(value) or inspect.isfunction(value):
        return _get_dotted_name(key, value)
    raise InputError(
        f"{key} has type {type(value).__name__}, expected a string, path, number, list, dictionary, class or function."
    )


def _get_dotted_name(key: str, value: Any) -> str:
    """Return the name under which a model file can find a class or a function again."""
    name: str = value.__name__
    for module_name in ("lowlevel_seg.models", value.__module__):
        if getattr(sys.modules.get(module_name), name, None) is value:
            return f"{module_name}.{name}"
    raise InputError(
        f"{key}={name} is not the current {name} of its module. Define it at the top level of a module or a notebook."
    )
