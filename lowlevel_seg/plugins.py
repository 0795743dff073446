"""Imports classes and functions from outside the package, but only from modules that the user has allowed.

A model file names its classes, so importing any name would let a file run code.
"""

import importlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

from lowlevel_seg.errors import InputError

ENTRY_POINT_GROUP = "lowlevel_seg.plugins"

_allowed_modules: ContextVar[frozenset[str]] = ContextVar("allowed_modules", default=frozenset())


@contextmanager
def allow_plugins(modules: str | ModuleType | Iterable[str | ModuleType]) -> Iterator[None]:
    """Let `import_target` import `modules` until exit."""
    if isinstance(modules, str | ModuleType):
        modules = [modules]
    token = _allowed_modules.set(_allowed_modules.get() | set(map(_get_module_name, modules)))
    try:
        yield
    finally:
        _allowed_modules.reset(token)


def import_target(target: str) -> Any:
    """Return the object that the dotted name `target` refers to, if its module or a parent package is allowed.

    Only the allowed module is imported. A submodule must have been imported by it.
    """
    module_name, _, attribute_name = target.rpartition(".")
    if not all(part.isidentifier() for part in target.split(".")) or not module_name:
        raise InputError(f"{target!r} is not a dotted name. Give it as module.name, such as my_module.MyTuner.")
    allowed_names = _allowed_modules.get() | {entry.module for entry in entry_points(group=ENTRY_POINT_GROUP)}
    plugin_names = [name for name in sorted(allowed_names) if f"{module_name}.".startswith(f"{name}.")]
    for name in plugin_names:
        _import_plugin(name)
    if not plugin_names or module_name not in sys.modules:
        raise InputError(
            f"{target} is in a module outside lowlevel_seg, and importing it would run its code. "
            f"If you trust that module, add plugins=[{module_name}]."
        )
    try:
        return vars(sys.modules[module_name])[attribute_name]
    except KeyError:
        raise InputError(f"The module {module_name} defines no {attribute_name}. Correct the name {target}.") from None


def _get_module_name(module: object) -> str:
    name = module.__name__ if isinstance(module, ModuleType) else module
    if not isinstance(name, str) or name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
        raise InputError(f"plugins holds {module!r}, expected a module name such as my_module.")
    return name


def _import_plugin(name: str) -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # `python -m` searches it, but the `lowlevel-seg` script does not.
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"Cannot import {name}: {error}. Put that module in the working directory or on PYTHONPATH, or install it."
        ) from error
