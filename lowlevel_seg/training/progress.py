"""Progress display: a bar on a terminal, and log lines elsewhere."""

import logging
import time
from datetime import timedelta
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import RichProgressBar

logger = logging.getLogger(__name__)


class ProgressBar(RichProgressBar):
    """Counts epochs from 1, as the log does."""

    def _get_train_description(self, current_epoch: int) -> str:
        return f"epoch {current_epoch + 1}/{self.trainer.max_epochs}"


class ProgressLog(Callback):
    """Logs the step and the remaining time, at most once per `interval_seconds`."""

    def __init__(self, interval_seconds: float = 30) -> None:
        self._interval_seconds = interval_seconds
        self._start_time = 0.0
        self._last_log_time = 0.0
        self._batch_count = 0  # since this process started training

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start_time = time.monotonic()
        self._last_log_time = self._start_time

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._batch_count += 1
        now = time.monotonic()
        if now - self._last_log_time < self._interval_seconds or not trainer.is_global_zero:
            return
        self._last_log_time = now
        epoch_length = int(trainer.num_training_batches)
        remaining_count = ((trainer.max_epochs or 1) - trainer.current_epoch) * epoch_length - batch_idx - 1
        remaining_time = timedelta(seconds=round(remaining_count * (now - self._start_time) / self._batch_count))
        logger.info(
            f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}, step {batch_idx + 1}/{epoch_length}: "
            f"about {remaining_time} left"
        )
