"""A finished training run, as the report reads it."""

from typing import Any, NamedTuple

from lowlevel_seg.config.schema import TrainConfig
from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.run_directory import RunDirectory

_REQUIRED_RESULT_KEYS = ("scores", "task", "parameters", "backbone", "departures")


class Run(NamedTuple):
    """The config and the result that a run directory stores."""

    directory: RunDirectory
    config: TrainConfig
    result: dict[str, Any]
    short_path: str  # the directory's path as the report shows it


def read_run(directory: RunDirectory, short_path: str) -> Run:
    """Read a finished run, with `config.backbone.weights` set to the weights that it loaded."""
    config = directory.read_config()
    result = directory.read_result()
    for key in _REQUIRED_RESULT_KEYS:
        if key not in result:
            raise InputError(f"{directory.result_path} has no key {key}. Remove the file and rerun its command.")
    backbone = config.backbone.model_copy(update={"weights": result["backbone"]["weights"]})
    return Run(directory, config.model_copy(update={"backbone": backbone}), result, short_path)
