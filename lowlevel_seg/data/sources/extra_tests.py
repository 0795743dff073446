"""Reads the test sets that a user names in `data.extra_tests`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lowlevel_seg.config.schema import DataConfig, TaskConfig
from lowlevel_seg.data.annotations.image_lists import is_test_set_table, resolve_listed_path
from lowlevel_seg.data.annotations.text_files import read_json
from lowlevel_seg.data.samples import VALIDATION, SampleSet
from lowlevel_seg.data.sources.catalog import load_catalog
from lowlevel_seg.data.sources.custom import read_custom_dataset
from lowlevel_seg.errors import InputError

_NAME_PATTERN = re.compile(r"\w[\w.+ -]{0,63}")  # A name becomes part of metric keys and of file names.
_RESERVED_NAMES = ("train", VALIDATION, "test", "synthetic", "negatives")


def read_extra_tests(data: DataConfig, task: TaskConfig) -> list[SampleSet]:
    """Read each of `data.extra_tests` under its name. One that has splits gives what `select_test_split` selects."""
    sample_sets = []
    for name, path in resolve_extra_tests(data.extra_tests).items():
        sample_set = select_test_split(read_custom_dataset(path, data, task, is_training=False))
        sample_sets.append(replace(sample_set, name=name, is_extra=True))
    return sample_sets


def select_test_split(sample_sets: Mapping[str, SampleSet]) -> SampleSet:
    """Return the test split, or else the validation split, or else all images under the name `test`."""
    sample_set = sample_sets.get("test") or sample_sets.get(VALIDATION)
    return sample_set or replace(next(iter(sample_sets.values())), name="test")


def resolve_extra_tests(extra_tests: Mapping[str, Path]) -> dict[str, Path]:
    """Return the validated paths by name, with each of IMDLBenCo's {name: path} files replaced by its entries."""
    paths: dict[str, Path] = {}
    for given_name, given_path in extra_tests.items():
        if not given_path.exists():
            raise InputError(f"data.extra_tests: {given_path} does not exist. Check the path.")
        for name, path in (_read_test_set_table(given_path) or {given_name: given_path}).items():
            if not _NAME_PATTERN.fullmatch(name):
                raise InputError(
                    f"data.extra_tests: {name!r} cannot name {path}. Write NAME:PATH, with a name of up to 64 letters, "
                    "digits, spaces and . _ + -"
                )
            if name in paths or name in _RESERVED_NAMES or name in load_catalog():
                raise InputError(
                    f"data.extra_tests: {name} is already the name of a split or a dataset. "
                    f"Give another one, as in data.extra_tests=my_{name}:{path}."
                )
            paths[name] = path
    return paths


def _read_test_set_table(path: Path) -> dict[str, Path]:
    document = read_json(path) if path.suffix.lower() == ".json" and path.is_file() else None
    if document is None or not is_test_set_table(document):
        return {}
    return {name: resolve_listed_path(reference, path) for name, reference in document.items()}
