"""Hashes a user's class, function or object, with all of the user's code that it refers to.

The digest covers the loaded bytecode, since a notebook's classes have no file and an edited file may not have been
reloaded. It also covers the files of the modules, for what bytecode does not show.
"""

import dis
import hashlib
import importlib
import inspect
import site
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

_PRIMITIVE_TYPES = (str, bytes, int, float, complex, range, PurePath, type(None))
_WRAPPER_ATTRIBUTES = ("__wrapped__", "__func__", "fget", "func")
# Python adds these to classes. They vary with a class's line number or its use, and not with its behavior.
_IGNORED_CLASS_ATTRIBUTES = frozenset({"__doc__", "__firstlineno__", "__slotnames__", "__annotations__"})
_LIBRARY_DIRECTORIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def hash_code(value: object) -> str:
    """Return a digest that changes whenever `value`, or user code that it uses, is edited."""
    hasher = _CodeHasher(root_package=_get_module_name(value).partition(".")[0])
    hasher.add_value(value)
    if not (inspect.isclass(value) or inspect.isroutine(value)):
        hasher.add_value(_get_attributes(value))  # A library object's arguments count too.
    return hasher.checksum.hexdigest()[:16]


class _CodeHasher:
    def __init__(self, root_package: str) -> None:
        self.checksum = hashlib.sha256()
        self._root_package = root_package
        self._visited: dict[int, object] = {}  # Holding each value keeps its id unique.

    def add_value(self, value: Any) -> None:
        if isinstance(value, _PRIMITIVE_TYPES):
            self._add_text(repr(value))
        elif isinstance(value, tuple):  # Equal tuples may be one object or several, so they bypass `_visited`.
            self._add_items(value)
        elif id(value) not in self._visited:
            self._visited[id(value)] = value
            self._add_object(value)

    def _add_object(self, value: Any) -> None:
        if isinstance(value, list):
            self._add_items(value)
        elif isinstance(value, set | frozenset):
            self._add_items(sorted(value, key=repr))
        elif isinstance(value, Mapping):
            self._add_items(list(value.items()))
        elif isinstance(value, ModuleType):
            self._add_module(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif hasattr(value, "tolist"):  # an array or a tensor
            self._add_text(repr(value.tolist()))
        else:
            self._add_instance(value)

    def _add_text(self, text: str) -> None:
        self.checksum.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    def _add_items(self, items: Any) -> None:
        self._add_text(str(len(items)))
        for item in items:
            self.add_value(item)

    def _add_module(self, module: ModuleType) -> None:
        self._add_text(module.__name__)
        # A script also holds its experiments, whose edits must not invalidate finished runs.
        if module.__name__ == "__main__" or not self._is_user_module(module.__name__):
            return
        if module.__file__:
            with suppress(OSError):  # It was deleted after the import.
                self.checksum.update(Path(module.__file__).read_bytes())
        for value in list(vars(module).values()):
            if isinstance(value, ModuleType | type | FunctionType):
                self.add_value(value)

    def _add_class(self, cls: type) -> None:
        self._add_text(f"{cls.__module__}.{cls.__qualname__}")
        if self._is_user_module(cls.__module__):
            self._add_items(cls.__bases__)
            self._add_items([item for item in vars(cls).items() if item[0] not in _IGNORED_CLASS_ATTRIBUTES])
            self.add_value(sys.modules.get(cls.__module__))

    def _add_function(self, function: FunctionType) -> None:
        self._add_text(f"{function.__module__}.{function.__qualname__}")
        self.add_value(getattr(function, "__wrapped__", None))
        if not self._is_user_module(function.__globals__.get("__name__", "")):
            return
        self._add_code(function.__code__, function.__globals__)
        self._add_items([function.__defaults__, function.__kwdefaults__])
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                self.add_value(cell.cell_contents)
        self.add_value(sys.modules.get(function.__module__))

    def _add_code(self, code: CodeType, namespace: Mapping[str, Any]) -> None:
        self._add_items([code.co_code, code.co_names])
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._add_code(constant, namespace)
            else:
                self.add_value(constant)
        instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
        for index, instruction in enumerate(instructions):
            if instruction.opname == "LOAD_GLOBAL":
                self._add_global(namespace.get(instruction.argval), code.co_names)
            elif instruction.opname == "IMPORT_NAME":
                level, imported_names = (item.argval for item in instructions[index - 2 : index])
                with suppress(ImportError):  # The import is optional.
                    self._add_import(instruction.argval, dict(namespace), imported_names or (), level)

    def _add_import(self, name: str, namespace: dict[str, Any], imported_names: Sequence[str], level: int) -> None:
        module = importlib.__import__(name, namespace, None, imported_names or ["__name__"], level)
        self._add_global(module, tuple(imported_names))

    def _add_global(self, value: object, attribute_names: tuple[str, ...]) -> None:
        self.add_value(value)
        if isinstance(value, ModuleType) and self._is_user_module(value.__name__):
            self._add_items([vars(value).get(name) for name in attribute_names])

    def _add_instance(self, value: object) -> None:
        self.add_value(type(value))
        self._add_items([getattr(value, name, None) for name in _WRAPPER_ATTRIBUTES])
        if isinstance(value, partial):
            self._add_items([value.args, value.keywords])
        holds_parameters = isinstance(value, Namespace | SimpleNamespace) or hasattr(type(value), "named_parameters")
        if holds_parameters or self._is_user_module(type(value).__module__):
            self.add_value(_get_attributes(value))

    def _is_user_module(self, name: str) -> bool:
        package = name.partition(".")[0]
        if package in ("lowlevel_seg", "lightning", "torch"):
            return False
        if package in ("__main__", self._root_package):
            return True
        path = getattr(sys.modules.get(name), "__file__", None)
        return path is not None and not path.startswith(_LIBRARY_DIRECTORIES)


def _get_attributes(value: object) -> dict[str, object]:
    """Return an object's attributes, without the two methods that Lightning attaches to a callback."""
    return {name: item for name, item in getattr(value, "__dict__", {}).items() if name not in ("log", "log_dict")}


def _get_module_name(value: object) -> str:
    return getattr(value, "__module__", None) or type(value).__module__
