"""The base class and the field types of the config schema."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from lowlevel_seg.errors import InputError


def _expand_user_path(path: object) -> object:
    if path == "":  # An unset shell variable expands to this, which Path would read as the working directory.
        raise ValueError("it is empty")
    return os.path.expanduser(path) if isinstance(path, str) else path


def _make_dot_path_absolute(path: object) -> object:
    """Make `./a/b` absolute, since Path would reduce it to the hub id `a/b`."""
    return os.path.abspath(path) if isinstance(path, str) and path.startswith("./") else path


def _wrap_string_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _validate_directory_suffix(path: Path) -> Path:
    if path.suffix.lower() in (".json", ".png", ".jpg", ".csv"):
        raise ValueError("it should name a directory")
    return path


def _deduplicate_names(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))


UserPath = Annotated[Path, BeforeValidator(_expand_user_path)]
UserPaths = Annotated[list[UserPath], BeforeValidator(_wrap_string_in_list), Field(min_length=1)]
ModelLocation = Annotated[UserPath, BeforeValidator(_make_dot_path_absolute)]  # a local path or a hub id
ModelLocations = Annotated[list[ModelLocation], BeforeValidator(_wrap_string_in_list), Field(min_length=1)]
OutputDirectory = Annotated[UserPath, AfterValidator(_validate_directory_suffix)]
Names = Annotated[list[str], BeforeValidator(_wrap_string_in_list), AfterValidator(_deduplicate_names)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Size = Annotated[int, Field(ge=64, le=4096)]
BitDepth = Annotated[int, Field(ge=8, le=16)]
UnitInterval = Annotated[float, Field(ge=0, le=1)]


def validate_overrides_absent(overrides: list[str], groups: tuple[str, ...], reason: str) -> None:
    """Reject the overrides of keys in `groups`, except `backbone.weights`, with `reason` as the explanation."""
    for override in overrides:
        key = override.partition("=")[0].lstrip("+~")
        if key.partition(".")[0] in groups and key != "backbone.weights":
            raise InputError(f"{reason}, so {key} would be ignored. Remove it.")


class BaseConfig(BaseModel):
    """An immutable config that rejects unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
