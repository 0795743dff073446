"""The files of a run directory, which belongs to exactly one run hash."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from lowlevel_seg.config.schema import TrainConfig
from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.files import FORMAT_VERSION, validate_format_version, write_bytes
from lowlevel_seg.storage.ownership import METADATA_DIRECTORY, reserve_outputs
from lowlevel_seg.storage.result_migration import migrate_result

MODEL_FILE = "model.safetensors"


class RunDirectory:
    """The paths that `train` or `evaluate` writes in one directory. The directory need not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_path = path / "config.yaml"
        self.checkpoint_path = path / "last.ckpt"
        self.model_path = path / MODEL_FILE
        self.log_path = path / "log.csv"
        self.predictions_path = path / "predictions.png"
        self.per_image_path = path / "per_image.csv"
        self.refinement_path = path / "refinement.png"  # written by an evaluation with refinement
        self.robustness_path = path / "robustness.png"  # written by an evaluation with perturbations
        self.thresholds_path = path / "thresholds.png"  # written by a binary training run with a validation set
        self.result_path = path / "result.json"  # written last, so it marks the run as finished
        self.wandb_id_path = path / "wandb" / "id"
        self.lock_path = path / METADATA_DIRECTORY / "lock"

    @property
    def is_training_run(self) -> bool:
        """Whether `train` wrote the directory. Other programs also write files named `config.yaml`."""
        return self.config_path.is_file() and (self.predictions_path.exists() or bool(self._read_run_hash()))

    def list_evaluation_files(self, is_refined: bool, is_perturbed: bool = False) -> list[Path]:
        """Return the files that `evaluate` writes in this directory."""
        paths = [self.result_path, self.per_image_path, self.refinement_path if is_refined else self.predictions_path]
        return [*paths, self.robustness_path] if is_perturbed else paths

    def has_progress(self, run_hash: str) -> bool:
        """Return whether the run with this hash has finished at least one epoch here."""
        return (self.checkpoint_path.exists() or self.result_path.exists()) and self._read_run_hash() == run_hash

    @contextmanager
    def acquire_lock(self, run_hash: str, config: Mapping[str, Any]) -> Iterator[None]:
        """Lock the directory for one run. Unless the run has finished, reserve its files and write `config.yaml`.

        Args:
            run_hash: The hash of the run's config, data and initial weights.
            config: The run's config as JSON values.

        Raises:
            InputError: If another process holds the lock, the directory holds the progress of another run, or a file
                that `train` did not write would be replaced.
        """
        self.lock_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.lock_path, timeout=0).acquire()
        except Timeout:
            raise InputError(f"Another process is training in {self.path}. Wait, or give another run_dir.") from None
        with lock:
            stored_hash = self._read_run_hash()
            has_state = any(path.exists() for path in (self.checkpoint_path, self.model_path, self.result_path))
            if stored_hash and stored_hash != run_hash and has_state:
                raise InputError(
                    f"{self.path} holds a run with another config or other data (hash {stored_hash}, "
                    f"expected {run_hash}). Give another run_dir."
                )
            is_finished = stored_hash == run_hash and self._has_training_result()
            if not is_finished:
                reserve_outputs("train", self._list_training_files(uses_wandb=config["logger"] != "none"), "run_dir")
                content = {"format_version": FORMAT_VERSION, "identity": run_hash, **config}
                write_bytes(self.config_path, yaml.safe_dump(content, sort_keys=False).encode())
            yield

    def rename_experiment(self, name: str) -> None:
        """Set `name` in the `config.yaml` of a finished run. It is not part of the run hash."""
        content = yaml.safe_load(self.config_path.read_bytes())
        if content.get("name") != name:
            reserve_outputs("train", [self.config_path], "run_dir")
            write_bytes(self.config_path, yaml.safe_dump(content | {"name": name}, sort_keys=False).encode())

    def read_result(self) -> dict[str, Any]:
        """Read `result.json`, with the records that an earlier release omitted."""
        stored_result = self.read_stored_result()
        try:
            return migrate_result(stored_result, self.predictions_path)
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.result_path} is damaged: {error}. Remove it and rerun its command.") from error

    def read_stored_result(self) -> dict[str, Any]:
        """Read `result.json` without the migration, which may decode `predictions.png`."""
        try:
            result: dict[str, Any] = json.loads(self.result_path.read_bytes())
            version = result["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.result_path} is damaged. Remove it and rerun its command.") from error
        validate_format_version(version, self.result_path)
        return result

    def read_config(self) -> TrainConfig:
        """Read and validate `config.yaml`."""
        try:
            values = yaml.safe_load(self.config_path.read_bytes())
            validate_format_version(values.pop("format_version"), self.config_path)
            del values["identity"]
            return TrainConfig.model_validate(values)
        except (yaml.YAMLError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{self.config_path} is damaged. Restore it, or move its directory.") from error

    def _read_run_hash(self) -> str | None:
        try:
            return str(yaml.safe_load(self.config_path.read_bytes())["identity"])
        except (FileNotFoundError, IsADirectoryError, yaml.YAMLError, KeyError, TypeError):
            return None

    def _has_training_result(self) -> bool:
        # The result of `evaluate` has no `parameters`.
        return self.result_path.is_file() and "parameters" in self.read_stored_result()

    def _list_training_files(self, uses_wandb: bool) -> list[Path]:
        paths = [
            self.config_path,
            self.checkpoint_path,
            self.log_path,
            self.model_path,
            self.per_image_path,
            self.predictions_path,
            self.result_path,
            self.thresholds_path,
        ]
        if uses_wandb:
            paths.append(self.wandb_id_path)
        return paths


def validate_not_run_directory(output_directory: Path) -> None:
    """Raise `InputError` if `output_directory` holds a training run."""
    directory = RunDirectory(output_directory)
    if directory.config_path.exists() and directory.log_path.exists():
        raise InputError(
            f"output={output_directory} is a run directory, whose results could be overwritten. Give another output."
        )
