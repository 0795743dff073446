"""Builds the model, the objective and the trainer from a config."""

import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from lowlevel_seg.config.schema import DeviceConfig, TrainConfig
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.models import DecoderOnly, FullTuning, Segmenter
from lowlevel_seg.models.factory import build_segmenter
from lowlevel_seg.storage.model_file import ArchitectureConfig, ModelMetadata, load_model, resolve_backbone_weights
from lowlevel_seg.task_types import create_task_type
from lowlevel_seg.training.checkpoints import AtomicCheckpointIO, EpochCheckpoint
from lowlevel_seg.training.cluster import get_cluster_environments
from lowlevel_seg.training.losses import get_loss
from lowlevel_seg.training.objectives import AuxiliaryHeadObjective, Objective
from lowlevel_seg.training.progress import ProgressBar, ProgressLog
from lowlevel_seg.training.speed import get_device_type
from lowlevel_seg.training.u2pl import U2PL

# Lightning's warnings about choices that are deliberate here.
_IGNORED_WARNINGS = (
    "many workers",
    "LeafSpec",
    "Total length of `list`",
    "`srun` command is available",
    "in eval mode",
    "smaller than the logging interval",
)


class InitialModel(NamedTuple):
    """The model before its first training step."""

    segmenter: Segmenter
    architecture: ArchitectureConfig
    parent_metadata: ModelMetadata | None = None  # of the `init` model


def build_model(config: TrainConfig) -> InitialModel:
    """Build a seeded new model, or load the `init` model."""
    torch.manual_seed(config.seed)
    model = _create_new_model(config) if config.init is None else _load_init_model(config)
    if config.activation_checkpointing and not model.segmenter.backbone.stages:
        raise InputError(
            "activation_checkpointing=true is for transformers: BatchNorm would count each batch twice. Remove it."
        )
    if config.backbone_lr and not model.segmenter.tuner.trains_backbone:
        raise InputError("backbone_lr is for tuner=full, and this tuner leaves the backbone frozen. Remove it.")
    model.segmenter.backbone.gradient_checkpointing = config.activation_checkpointing
    return model


def _create_new_model(config: TrainConfig) -> InitialModel:
    architecture = ArchitectureConfig(
        backbone=resolve_backbone_weights(config.backbone),
        tuner=config.tuner,
        decoder=config.decoder | create_task_type(config.task.classes).decoder_arguments,
    )
    return InitialModel(architecture.build_segmenter(str(architecture.backbone.weights)), architecture)


def _load_init_model(config: TrainConfig) -> InitialModel:
    assert config.init is not None
    segmenter, metadata = load_model(config.init, config.backbone.weights)
    if metadata.task.class_names != config.task.class_names:
        class_names = format_truncated_list(metadata.task.class_names, 30) or "one foreground class"
        raise InputError(
            f"init={config.init} has other classes than this task ({class_names}). Give the same, or remove init."
        )
    architecture = metadata.blueprint
    if config.has_freeze_override:
        if not isinstance(segmenter.tuner, DecoderOnly | FullTuning):
            tuner_name = type(segmenter.tuner).__name__
            raise InputError(
                f"init={config.init} has its own {tuner_name} layers, so tuner would be ignored. Remove it."
            )
        architecture = architecture.model_copy(update={"tuner": config.tuner})
        trained_decoder = segmenter.decoder
        segmenter = build_segmenter(segmenter.backbone, architecture.tuner, architecture.decoder)
        segmenter.decoder = trained_decoder
    return InitialModel(segmenter.train(), architecture, metadata)


def build_objective(config: TrainConfig, segmenter: Segmenter) -> Objective:
    """Build the training objective of the config's task type, loss and `semi` group."""
    task_type = create_task_type(config.task.classes)
    loss = get_loss(config.loss, task_type)
    if config.semi:
        return U2PL(loss, segmenter, len(task_type.class_names), config.semi)
    if task_type.has_auxiliary_head:
        return AuxiliaryHeadObjective(loss, segmenter, len(task_type.class_names))
    # Checkpointing reads the RNG state, which a capture forbids. In fp16, unscaled gradients would underflow.
    is_capturable = not config.activation_checkpointing and config.trainer.precision != "16-mixed"
    return Objective(loss, use_cuda_graph=bool(config.compile) and is_capturable)


def build_trainer(
    config: DeviceConfig,
    epochs: int = 1,
    callbacks: Sequence[Callback] = (),
    loggers: Sequence[Logger] = (),
    sync_batchnorm: bool = False,
) -> Trainer:
    """Build a trainer that writes no file of its own accord."""
    _suppress_lightning_warnings()
    device_type = get_device_type(config)
    show_bar = config.enable_progress_bar and sys.stdout.isatty()
    if config.enable_progress_bar:
        callbacks = [*callbacks, ProgressBar() if show_bar else ProgressLog()]
    try:
        trainer = Trainer(
            **config.model_dump(exclude={"enable_progress_bar", "fast_dev_run"}, exclude_none=True),
            enable_progress_bar=show_bar,
            max_epochs=epochs,
            callbacks=list(callbacks),
            plugins=[AtomicCheckpointIO(), *get_cluster_environments(config.device_count, config.num_nodes)],
            default_root_dir=os.devnull,  # Under SLURM, Lightning would load any hpc_ckpt_N.ckpt in that directory.
            enable_checkpointing=any(isinstance(callback, EpochCheckpoint) for callback in callbacks),
            logger=list(loggers) or False,
            sync_batchnorm=sync_batchnorm and device_type == "cuda",
            enable_model_summary=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,  # The data module shards the samples itself.
        )
    except (MisconfigurationException, ModuleNotFoundError, ValueError, TypeError) as error:
        raise InputError(f"The trainer settings are invalid on this machine: {error}") from error
    launcher = trainer.strategy.launcher
    if hasattr(launcher, "_start_method"):  # ddp_fork and ddp_spawn return no callback state to this process.
        raise InputError(
            "Several devices need trainer.strategy=ddp, which a notebook cannot start. Use the command or a script."
        )
    # Lightning logs a profiler's summary at INFO level, which is suppressed above.
    logging.getLogger("lightning.pytorch.profilers").setLevel(logging.INFO)
    return trainer


def _suppress_lightning_warnings() -> None:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in _IGNORED_WARNINGS:
        warnings.filterwarnings("ignore", f".*{message}")
