"""Identifies finished jobs by their config and the metadata of their input files, without starting them."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from lowlevel_seg import __version__
from lowlevel_seg.config.compose import compose_config
from lowlevel_seg.config.schema import TrainConfig
from lowlevel_seg.data.input_paths import list_data_paths
from lowlevel_seg.data.io.directories import walk_directory
from lowlevel_seg.errors import InputError
from lowlevel_seg.file_digests import describe_file


class JobRecords:
    """Derives the path of each job's record from everything that its run hash depends on.

    A job whose config or input files have changed has no record, so it starts and computes its run hash.
    """

    def __init__(self, directory: Path, config_directory: str | None) -> None:
        self._directory = directory.absolute()
        self._config_directory = config_directory
        self._metadata_digests: dict[Path, str] = {}

    def prepare_record_path(self, overrides: Sequence[str]) -> Path | None:
        """Return the record's path, or None if the config is invalid or a file is unreadable: the job reports that."""
        try:
            config = compose_config("train", overrides, self._config_directory)
            digests = [self._get_metadata_digest(path) for path in _list_input_paths(config)]
        except (InputError, OSError):
            return None
        config_values = config.model_dump(mode="json", exclude={"group"})
        key = json.dumps(
            [__version__, os.getcwd(), config_values, list(config.data.extra_tests), digests], sort_keys=True
        )
        record_path = self._directory / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
        # Only the job itself can hash external code or a hub model, so its earlier record must not skip it.
        if config.external_targets or config.plugins or (config.init and not config.init.exists()):
            record_path.unlink(missing_ok=True)
        return record_path

    def _get_metadata_digest(self, path: Path) -> str:
        if path not in self._metadata_digests:
            self._metadata_digests[path] = _hash_file_metadata(path)
        return self._metadata_digests[path]


def _list_input_paths(config: TrainConfig) -> list[Path]:
    paths = [*list_data_paths(config), config.init, config.backbone.weights]
    return [Path(path).expanduser() for path in paths if path]


def _hash_file_metadata(path: Path) -> str:
    """Hash the names, sizes and timestamps of the files at or below `path`."""
    if path.is_dir():
        file_paths = [parent / name for parent, names in walk_directory(path) for name in names]
    else:
        file_paths = [path]
    descriptions = sorted(describe_file(file_path) for file_path in file_paths if file_path.exists())
    return hashlib.sha256(json.dumps(descriptions).encode()).hexdigest()
