"""Logs a run to wandb. Nothing leaves the machine unless `logger=online`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from lightning.pytorch.loggers import WandbLogger

from lowlevel_seg.config.schema import TaskConfig, TrainConfig
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.departures import DataDeparture
from lowlevel_seg.errors import InputError
from lowlevel_seg.published.departures import filter_departures_by_dataset, list_config_departures
from lowlevel_seg.published.tables import get_primary_column, load_tables
from lowlevel_seg.storage.run_directory import RunDirectory
from lowlevel_seg.training.wandb_files import get_or_create_run_id
from lowlevel_seg.visualization.examples import Example

PROJECT = "lowlevel_seg"


@contextmanager
def open_wandb_logger(
    config: TrainConfig, run_directory: RunDirectory, data_departures: Sequence[DataDeparture]
) -> Iterator[WandbLogger]:
    """Start a wandb run, or continue the one whose ID is in `run_directory`. An exception marks it as failed."""
    is_offline = config.logger == "offline"
    if is_offline:
        os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb  # slow, and only some runs need it

    config_values = config.model_dump(mode="json", by_alias=True)
    try:
        # `WandbLogger` would reuse any run that the host program has open, so the run is created here.
        run = wandb.init(
            mode="offline" if is_offline else "online",
            dir=run_directory.path.absolute(),
            project=os.environ.get("WANDB_PROJECT", PROJECT),
            id=get_or_create_run_id(run_directory.wandb_id_path),
            resume=None if is_offline else "allow",
            reinit="create_new",
            name=run_directory.path.absolute().name,
            group=config.group,
            config={**config_values, "rows": _create_row_labels(config, config_values, data_departures)},
            settings=wandb.Settings(
                console="off",
                silent=is_offline,
                disable_git=True,
                save_code=False,
                x_disable_stats=is_offline,
                x_disable_meta=is_offline,
                x_save_requirements=False,
                symlink=False,
            ),
        )
    except wandb.Error as error:
        raise InputError(f"wandb did not start: {str(error).splitlines()[0]}\nTry logger=offline or none.") from error
    exit_code = 1
    try:
        run.define_metric("*", step_metric="epoch", step_sync=False)
        yield WandbLogger(experiment=run)
        exit_code = 0
    finally:
        run.finish(exit_code)


def count_logged_epochs(logger: WandbLogger) -> int:
    """Return how many epochs the server already has of a resumed run."""
    run = logger.experiment
    return int(run.summary.get("epoch", 0)) if run.resumed else 0


def log_result(logger: WandbLogger, result: Mapping[str, Any], examples: Sequence[Example], task: TaskConfig) -> None:
    """Log the overlays of `examples`, and copy the scores and parameter counts of `result` to the run's summary."""
    run = logger.experiment
    label_names = task.class_names or ("background", task.subject)
    size = (max(example.image.width for example in examples), max(example.image.height for example in examples))
    run.log({"overlays": [_create_overlay(example, size, label_names) for example in examples]})

    summary = {"departures": "; ".join(result["departures"]), "chosen_epoch": result["epoch"]}
    summary |= {f"parameters/{name}": count for name, count in result["parameters"].items()}
    for dataset, protocols in result["scores"].items():
        for protocol, scores in protocols.items():
            summary |= {f"{dataset}/{protocol}/{metric}": score for metric, score in scores.items()}
    for table in load_tables().values():
        if table.find_row(run.config):
            column = get_primary_column(task.name)
            if column.dataset in result["scores"]:
                summary[f"{table.sweep}/score"] = result["scores"][column.dataset]["paper"].get(column.metric)
    run.summary.update(summary)


def _create_row_labels(
    config: TrainConfig, config_values: Mapping[str, Any], data_departures: Sequence[DataDeparture]
) -> dict[str, str]:
    """Map each published table's sweep name to the label of the run's row in it."""
    labels = {table.sweep: row.label for table in load_tables().values() if (row := table.find_row(config_values))}
    if not labels:
        return {}
    # The dashboard averages the runs of one label, so a run with departures needs a label of its own.
    dataset = get_primary_column(config.task.name).dataset
    departures = [*list_config_departures(config), *filter_departures_by_dataset(dataset, data_departures)]
    suffix = f" † {'; '.join(map(str, departures))}" if departures else ""
    return {sweep: label + suffix for sweep, label in labels.items()}


def _create_overlay(example: Example, size: tuple[int, int], label_names: Sequence[str]) -> Any:
    """Create a wandb image padded to `size`, since wandb shows a list of images in one grid."""
    import wandb

    width, height = size
    margins = ((0, height - example.image.height), (0, width - example.image.width))
    layers = {"prediction": example.task_type.prediction_to_labels(example.prediction), "ground_truth": example.mask}
    masks = {
        name: {
            "mask_data": np.pad(labels.astype(np.uint8), margins, constant_values=IGNORE_INDEX),
            "class_labels": dict(enumerate(label_names)),
        }
        for name, labels in layers.items()
    }
    return wandb.Image(example.image.crop((0, 0, width, height)), caption=example.name, masks=masks, file_type="jpg")
