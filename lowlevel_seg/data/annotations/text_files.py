"""Reads an export's text, JSON and YAML files, and reports each failure as an `InputError` that names the file."""

import json
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from lowlevel_seg.errors import InputError

_MAX_VALUE_LENGTH = 40


class Record(BaseModel):
    """An object in another tool's file. Unknown keys are ignored."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)


RecordT = TypeVar("RecordT", bound=Record)


def read_text(path: Path) -> str:
    """Read UTF-8 with or without a BOM, and with any line endings."""
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8. Save it in that encoding.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}). Check the path and its permissions.") from None


def read_lines(path: Path) -> dict[int, str]:
    """Return the stripped lines that are not blank, by line number."""
    lines = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    return {line_number: line for line_number, line in lines if line}


def read_json(path: Path) -> Any:
    """Parse a JSON file."""
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Correct it, or export it again.") from None


def read_yaml(path: Path) -> Any:
    """Parse a YAML file with every scalar as a string, so that a class called `no` or `007` keeps its name."""
    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML ({' '.join(str(error).split())}). Correct it.") from None


def validate_record(record_class: type[RecordT], document: Any, path: Path) -> RecordT:
    """Convert the parsed content of `path`, or raise `InputError` with the location of an invalid value."""
    try:
        return record_class.model_validate(document)
    except ValidationError as error:
        details = max(error.errors(), key=lambda details: len(details["loc"]))  # the closest member of a union
        location = ".".join(str(part) for part in details["loc"] if "[" not in str(part)) or "the content"
        if details["type"] == "missing":
            description = "is missing"
        else:
            value = repr(details["input"])[:_MAX_VALUE_LENGTH]
            description = f"is {value}, but {details['msg'].replace('Input', 'it', 1)}"
        raise InputError(f"{path}: {location} {description}. Correct it, or export it again.") from None
