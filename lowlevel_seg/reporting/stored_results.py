"""Finds and reads the results of `train`, `evaluate` and `score` below some directories."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lowlevel_seg.data.io.directories import walk_directory
from lowlevel_seg.errors import InputError
from lowlevel_seg.reporting.runs import Run, read_run
from lowlevel_seg.short_paths import shorten_path
from lowlevel_seg.storage.files import validate_format_version
from lowlevel_seg.storage.run_directory import RunDirectory

_HEADER_BYTES = 128
_RESULT_HEADER = re.compile(rb'\{\s*"format_version": *\d+,')
_EVALUATION_KEYS = {"scores", "task", "images", "model"}
_SCORE_KEYS = {"scores", "task", "images", "methods"}


class ResultFile(NamedTuple):
    """The JSON file that `evaluate` or `score` wrote."""

    path: Path
    content: dict[str, Any]
    short_path: str  # as the report shows it


@dataclass
class StoredResults:
    """Everything that the report reads."""

    runs: list[Run] = field(default_factory=list)
    unfinished_paths: list[str] = field(default_factory=list)
    evaluations: list[ResultFile] = field(default_factory=list)
    refinements: list[dict[str, Any]] = field(default_factory=list)  # the results of evaluations with `refine`
    score_files: list[ResultFile] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Whether there is no finished result."""
        return not (self.runs or self.evaluations or self.refinements or self.score_files)


def find_results(roots: Sequence[Path]) -> StoredResults:
    """Read the results at or below `roots`, each once."""
    results = StoredResults()
    for path, short_path, file_names in _list_directories(roots):
        directory = RunDirectory(path)
        if not directory.is_training_run:
            for file_name in sorted(file_names):
                if file_name.lower().endswith(".json"):
                    _add_result_file(results, path / file_name, short_path)
        elif directory.result_path.exists():
            results.runs.append(read_run(directory, str(short_path)))
        else:
            results.unfinished_paths.append(str(short_path))
    return results


def _list_directories(roots: Sequence[Path]) -> list[tuple[Path, Path, list[str]]]:
    """List each distinct directory with the path that the report shows for it, and with its file names."""
    directories_by_real_path = {}
    for root in roots:
        if not root.is_dir():
            raise InputError(f"runs={root} is not a directory. Set runs to the parent of the run directories.")
        for directory, file_names in walk_directory(root):
            short_path = Path(shorten_path(root), directory.relative_to(root))
            directories_by_real_path[directory.resolve()] = (directory, short_path, file_names)
    return list(directories_by_real_path.values())


def _add_result_file(results: StoredResults, path: Path, short_directory: Path) -> None:
    content = _read_own_json(path)
    if content.keys() >= _SCORE_KEYS:
        validate_format_version(content["format_version"], path)
        results.score_files.append(ResultFile(path, content, str(short_directory / path.name)))
    elif content.keys() >= _EVALUATION_KEYS and path == RunDirectory(path.parent).result_path:
        content = RunDirectory(path.parent).read_result()
        if "ablation" in content:
            results.refinements.append(content)
        else:
            results.evaluations.append(ResultFile(path, content, str(short_directory)))


def _read_own_json(path: Path) -> dict[str, Any]:
    """Parse a file that starts as `write_json` starts it. Return {} for any other, such as a large annotation file."""
    if not path.is_file():
        return {}
    with path.open("rb") as file:
        if not _RESULT_HEADER.match(file.read(_HEADER_BYTES)):
            return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged. Remove it and rerun its command.") from error
