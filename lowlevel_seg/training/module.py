"""The LightningModule: it trains any `Segmenter`, and scores it on validation and test sets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from numpy.typing import NDArray
from torch import Tensor

from lowlevel_seg.data.torch_datasets import EvaluationBatch, SemiSupervisedBatch, TrainBatch
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.metrics import Scorer
from lowlevel_seg.metrics.functional.suite import MetricResults, MetricSuite
from lowlevel_seg.models import Segmenter
from lowlevel_seg.storage.model_file import ModelMetadata
from lowlevel_seg.task_types import create_task_type
from lowlevel_seg.training.losses import bce
from lowlevel_seg.training.objectives import Objective
from lowlevel_seg.training.optimization import OptimizationConfig
from lowlevel_seg.training.scoring_queue import ScoringQueue

#: The prefix of the values that an objective logs.
TRAIN_PREFIX = "train/"
_MAX_PENDING_IMAGES = 32


class SegmentationModule(LightningModule):
    """Trains and scores a segmenter.

    It logs `mean_loss`, `val/PROTOCOL/METRIC` and `test/DATASET/PROTOCOL/METRIC` per epoch, for callbacks to monitor.
    After each validation or test, `metric_results` holds one entry per data loader.

    Args:
        segmenter: The model.
        metadata: Its task and input size.
        metric_suite: The metrics of validation and test.
        objective: Computes the training loss. Scoring needs none.
        optimization: The optimizer and scheduler. Scoring needs none.
        seed: Seeds dropout and stochastic depth at the start of each epoch.
        scoring_dtype: The autocast dtype for scoring. None is fp32, whatever the trainer's precision.
        score_with_cuda_graph: Whether scoring replays the forward pass from a CUDA graph.
    """

    def __init__(
        self,
        segmenter: Segmenter,
        metadata: ModelMetadata,
        metric_suite: MetricSuite,
        objective: Objective | None = None,
        optimization: OptimizationConfig | None = None,
        seed: int = 0,
        scoring_dtype: torch.dtype | None = None,
        score_with_cuda_graph: bool = False,
    ) -> None:
        super().__init__()
        self.segmenter = segmenter
        self.metadata = metadata
        self.task_type = create_task_type(metadata.task.classes)
        self.metric_suite = metric_suite
        self.objective = objective or Objective(bce)
        self.optimization = optimization
        self.seed = seed
        self.scoring_dtype = scoring_dtype
        self.score_with_cuda_graph = score_with_cuda_graph
        self.metric_results: list[MetricResults] = []
        self._scorers: list[Scorer] = []

    @property
    def inference_model(self) -> Segmenter:
        """The model that is scored and saved: the segmenter, or U2PL's teacher."""
        return self.objective.get_inference_model(self.segmenter)

    def forward(self, images: Tensor) -> Tensor:
        """Map RGB images (B, 3, H, W), uint8 or float in [0, 1], to logits (B, 1 or classes, H, W)."""
        return self.segmenter(images)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if self.optimization is None:
            raise ValueError("optimization is None, expected an OptimizationConfig for training.")
        return self.optimization.build_optimizer(self.parameters(), self.segmenter.backbone, self._count_steps)

    def _count_steps(self) -> int:
        # `estimated_stepping_batches` would start the loader before a checkpoint has set its epoch.
        trainer: Any = self.trainer
        batch_count = len(trainer.datamodule.train_dataloader())
        if isinstance(trainer.limit_train_batches, int):
            batch_count = min(batch_count, trainer.limit_train_batches)
        return math.ceil(batch_count / trainer.accumulate_grad_batches) * trainer.max_epochs

    def on_train_epoch_start(self) -> None:
        # Dropout then repeats exactly after a resume, with no RNG state in the checkpoint.
        seed_sequence = np.random.SeedSequence([self.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(seed_sequence.generate_state(1)[0])

    def training_step(self, batch: TrainBatch | SemiSupervisedBatch) -> Tensor:
        progress = self.current_epoch / (self.trainer.max_epochs or 1)
        loss, logged_values = self.objective(self.segmenter, batch, progress)
        if loss.numel() != 1:
            raise InputError(f"loss returned shape {tuple(loss.shape)}, expected a scalar. Take its mean.")
        if self.device.type == "cpu":  # On a GPU, displaying it would synchronize at every step.
            self.log("loss", loss, prog_bar=True, logger=False)
        values = {"mean_loss": loss} | {TRAIN_PREFIX + name: value for name, value in logged_values.items()}
        # `EpochLog` sends each epoch's values to the loggers as one row.
        self.log_dict(values, logger=False, on_step=False, on_epoch=True, sync_dist=True, batch_size=len(batch.images))
        return loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        step_count = self.global_step + 1
        super().optimizer_step(*args, **kwargs)
        self.objective.on_optimizer_step_end(self.segmenter, step_count)

    def on_train_end(self) -> None:
        self.objective.release_cuda_graphs()

    def on_validation_epoch_start(self) -> None:
        self.start_scoring(_count_images(self.trainer.val_dataloaders))

    def validation_step(self, batch: EvaluationBatch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.score_batch(batch, [dataloader_idx] * len(batch.images))

    def on_validation_epoch_end(self) -> None:
        self.metric_results = self.finish_scoring()
        for results in self.metric_results:
            self._log_scores("val", results)

    def on_test_epoch_start(self) -> None:
        self.start_scoring(_count_images(self.trainer.test_dataloaders))

    def test_step(self, batch: EvaluationBatch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.validation_step(batch, batch_idx, dataloader_idx)

    def on_test_epoch_end(self) -> None:
        self.metric_results = self.finish_scoring()
        loaders: Any = self.trainer.test_dataloaders
        for loader, results in zip(loaders, self.metric_results, strict=True):
            self._log_scores(f"test/{loader.dataset.name}", results)

    def on_predict_start(self) -> None:
        self._engine = self._create_engine()

    def predict_step(self, batch: EvaluationBatch, batch_idx: int, dataloader_idx: int = 0) -> list[NDArray[Any]]:
        """Return each image's float32 probabilities: (size, size), or for several classes (classes, H, W)."""
        return self.task_type.predict_probabilities(self._engine, batch.images)

    def on_predict_end(self) -> None:
        del self._engine

    def _create_engine(self) -> TorchEngine:
        model = self.inference_model
        return TorchEngine.from_metadata(model, self.metadata, self.scoring_dtype, self.score_with_cuda_graph)

    def start_scoring(self, image_counts: Sequence[int]) -> None:
        """Create one scorer per element of `image_counts`, which is its dataset's length over all ranks."""
        arguments = asdict(self.metric_suite)
        self._scorers = [Scorer(**arguments, logits=True, images=image_count) for image_count in image_counts]
        if self.device.type == "cuda":  # NCCL gathers only tensors on the device.
            self._scorers = [scorer.to(self.device) for scorer in self._scorers]
        self._scoring_queue = ScoringQueue()
        self._engine = self._create_engine()

    def score_batch(self, batch: EvaluationBatch, scorer_indices: Sequence[int]) -> None:
        """Predict `batch`, and add each image to the scorer at its element of `scorer_indices`."""
        predictions = self.task_type.predict_for_scoring(self._engine, batch.images)
        for scorer_index, prediction, mask in zip(scorer_indices, predictions, batch.masks, strict=True):
            self._scoring_queue.submit(self._scorers[scorer_index], prediction, mask)
        # On the CPU, the next batch needs every core.
        self._scoring_queue.wait_for_pending(0 if self.device.type == "cpu" else _MAX_PENDING_IMAGES)

    def finish_scoring(self) -> list[MetricResults]:
        """Return each scorer's results. In a distributed run, every rank must call it."""
        self._scoring_queue.close()
        del self._engine  # frees its CUDA graphs
        return [scorer.compute_results() for scorer in self._scorers]

    def _log_scores(self, prefix: str, results: MetricResults) -> None:
        for key, score in results.scores.items():
            if score is not None:
                # Every rank has the same score, so the reduction leaves it unchanged.
                self.log(f"{prefix}/{key.protocol}/{key.metric}", score, logger=False, sync_dist=True, reduce_fx="max")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = self.segmenter.get_stored_state_dict()
        if objective_state := self.objective.state_dict():
            checkpoint["objective"] = objective_state

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.objective.load_state_dict(checkpoint.get("objective", {}))

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> None:
        self.segmenter.load_stored_state_dict(state_dict)


def _count_images(loaders: Any) -> list[int]:
    return [len(loader.dataset) for loader in loaders]
