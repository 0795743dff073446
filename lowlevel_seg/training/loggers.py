"""Opens the experiment logger that `logger=` selects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lightning.pytorch.loggers import Logger, TensorBoardLogger

from lowlevel_seg.config.schema import TrainConfig
from lowlevel_seg.data.departures import DataDeparture
from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.run_directory import RunDirectory
from lowlevel_seg.training.wandb_files import discard_stale_run
from lowlevel_seg.training.wandb_logger import open_wandb_logger


@contextmanager
def open_logger(
    config: TrainConfig, run_directory: RunDirectory, data_departures: Sequence[DataDeparture]
) -> Iterator[Logger | None]:
    """Yield the run's logger, or None for `logger=none`."""
    uses_wandb = config.logger in ("offline", "online")
    discard_stale_run(run_directory, config.logger if uses_wandb else "none")
    if uses_wandb:
        with open_wandb_logger(config, run_directory, data_departures) as wandb_logger:
            yield wandb_logger
    elif config.logger == "tensorboard":
        tensorboard_logger = _create_tensorboard_logger(run_directory)
        try:
            yield tensorboard_logger
        finally:
            tensorboard_logger.finalize("finished")
    else:
        yield None


def _create_tensorboard_logger(run_directory: RunDirectory) -> TensorBoardLogger:
    try:
        tensorboard_logger = TensorBoardLogger(run_directory.path, "tensorboard", version="", default_hp_metric=False)
    except ModuleNotFoundError as error:
        raise InputError("logger=tensorboard needs TensorBoard: pip install 'lowlevel-seg[tensorboard]'.") from error
    # A resumed run logs all its epochs again. This event makes TensorBoard discard those of earlier attempts.
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog

    restart_event = Event(session_log=SessionLog(status=SessionLog.START))
    tensorboard_logger.experiment.file_writer.add_event(restart_event, step=0)
    return tensorboard_logger
