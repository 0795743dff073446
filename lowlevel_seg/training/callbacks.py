"""Training callbacks: the divergence check, the best epoch, the epoch log and early stopping."""

import logging
import time
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping
from torch import Tensor

from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.files import write_csv
from lowlevel_seg.training.module import TRAIN_PREFIX, SegmentationModule

logger = logging.getLogger(__name__)

_FINITE_CHECK_INTERVAL = 25  # in steps


class StopOnNonFinite(Callback):
    """Raises `InputError` for a non-finite loss or weight, before the checkpoint is saved."""

    def __init__(self) -> None:
        self._loss_sum: Any = 0

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        # Reading a loss synchronizes with the GPU, so losses are summed there and read at intervals.
        self._loss_sum = self._loss_sum + outputs["loss"]
        if (batch_idx + 1) % _FINITE_CHECK_INTERVAL == 0 or batch_idx + 1 == trainer.num_training_batches:
            self._validate_on_all_ranks(trainer, bool(self._loss_sum.isfinite()), "loss")
            self._loss_sum = 0

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        tensors = cast(SegmentationModule, pl_module).segmenter.get_stored_state_dict().values()
        self._validate_on_all_ranks(trainer, all(tensor.isfinite().all() for tensor in tensors), "model")

    @staticmethod
    def _validate_on_all_ranks(trainer: Trainer, is_finite: bool, name: str) -> None:
        if not trainer.strategy.reduce_boolean_decision(is_finite):
            epoch = trainer.current_epoch
            checkpoint_status = f"last.ckpt keeps the end of epoch {epoch}" if epoch else "no epoch had finished"
            raise InputError(
                f"The {name} is not finite in epoch {epoch + 1}; {checkpoint_status}. Train with a lower lr."
            )


class BestEpochTracker(Callback):
    """Keeps the weights of the epoch with the best `standard` validation score on the task's first metric.

    They are stored inside `last.ckpt`, so the two are always consistent.
    """

    state_key = "KeepBest"  # the key in stored checkpoints

    def __init__(self) -> None:
        self.best_epoch: int | None = None  # counted from 1
        self.best_weights: dict[str, Tensor] | None = None
        self._best_signed_score: float | None = None

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit":
            return
        module = cast(SegmentationModule, pl_module)
        key = module.metric_suite.primary_metric
        score = module.metric_results[0].scores[key]
        if score is None:
            raise InputError(
                f"{key.metric} is undefined on the validation masks, which lack a class. Add validation images."
            )
        signed_score = module.metric_suite.get_signed_score(score)
        if self._best_signed_score is None or signed_score > self._best_signed_score:
            weights = module.inference_model.get_stored_state_dict()
            self.best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
            self.best_epoch = trainer.current_epoch + 1
            self._best_signed_score = signed_score

    def state_dict(self) -> dict[str, Any]:
        if self.best_epoch is None:
            return {}
        return {"merit": self._best_signed_score, "epoch": self.best_epoch, "state": self.best_weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best_signed_score = state_dict.get("merit")
        self.best_epoch = state_dict.get("epoch")
        self.best_weights = state_dict.get("state")


class EpochLog(Callback):
    """Collects one row per epoch, for `log.csv` and the trainer's loggers.

    The rows are checkpointed, so a resumed run has them all; `CSVLogger` would delete its file. The loggers already
    have the first `logged_epoch_count` rows.
    """

    def __init__(self, path: Path, logged_epoch_count: int = 0) -> None:
        self.path = path
        self.rows: list[dict[str, Any]] = []
        self._logged_epoch_count = logged_epoch_count
        self._start_time = 0.0
        self._learning_rate = 0.0

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start_time = time.perf_counter()
        self._learning_rate = trainer.optimizers[0].param_groups[0]["lr"]
        cast(SegmentationModule, pl_module).metric_results = []  # This epoch may have no validation.

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = trainer.callback_metrics
        row = {
            "epoch": trainer.current_epoch + 1,
            "lr": self._learning_rate,
            "loss": metrics["mean_loss"].item(),
            "seconds": time.perf_counter() - self._start_time,
        }
        loss_terms = {name: value.item() for name, value in metrics.items() if name.startswith(TRAIN_PREFIX)}
        scores = {
            f"val/{key.protocol}/{key.metric}": score
            for results in cast(SegmentationModule, pl_module).metric_results
            for key, score in results.scores.items()
        }
        self.rows.append({**row, **loss_terms, **scores})
        if not trainer.is_global_zero:
            return
        header = list(dict.fromkeys(name for row in self.rows for name in row))
        write_csv(self.path, header, [map(row.get, header) for row in self.rows])
        self.send_to_loggers(trainer)
        summary = f"epoch {row['epoch']}/{trainer.max_epochs}: loss {row['loss']:.4f}"
        if scores:
            primary_name = next(iter(scores))
            summary += f", {primary_name} {scores[primary_name]:.4f}"
        logger.info("%s, %.0f s", summary, row["seconds"])

    def send_to_loggers(self, trainer: Trainer) -> None:
        """Send the rows that the trainer's loggers do not have yet."""
        for row in self.rows[self._logged_epoch_count :]:
            defined_values = {name: value for name, value in row.items() if value is not None}
            for experiment_logger in trainer.loggers:
                experiment_logger.log_metrics(defined_values, step=row["epoch"])
        self._logged_epoch_count = max(self._logged_epoch_count, len(self.rows))

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]


class ValidationEarlyStopping(EarlyStopping):
    """Lightning's `EarlyStopping`, which without a `monitor` follows the task's first validation metric."""

    def __init__(self, monitor: str | None = None, **arguments: Any) -> None:
        super().__init__(monitor or "", **arguments)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        if self.monitor:
            return
        if not cast(Any, trainer).datamodule.datasets["val"]:
            raise InputError("callbacks=early_stopping needs a validation set. Add val_fraction=0.1, or a val/ split.")
        suite = cast(SegmentationModule, pl_module).metric_suite
        self.monitor = f"val/{suite.primary_metric.protocol}/{suite.primary_metric.metric}"
        self.mode = "max" if suite.get_signed_score(1) > 0 else "min"
        self.min_delta = abs(self.min_delta) if self.mode == "max" else -abs(self.min_delta)
        self.best_score = torch.tensor(-torch.inf if self.mode == "max" else torch.inf)
