"""`train`: trains one config to the end, resuming from its checkpoint if it has one."""

import json
import logging
import signal
import sys
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from lightning import Callback
from lightning.pytorch.loggers import Logger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from lowlevel_seg.acceleration.precision import disable_tf32
from lowlevel_seg.config.schema import TrainConfig
from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.discovery import resolve_task_config
from lowlevel_seg.errors import InputError
from lowlevel_seg.evaluation import results
from lowlevel_seg.evaluation.examples import predict_examples, write_examples
from lowlevel_seg.evaluation.operating_point import select_threshold, write_operating_point
from lowlevel_seg.file_digests import hash_bytes
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.metrics.functional.suite import MetricSuite
from lowlevel_seg.models.backbones.weights import RANDOM
from lowlevel_seg.plugins import allow_plugins, import_target
from lowlevel_seg.storage.files import write_json
from lowlevel_seg.storage.hub import format_model_location
from lowlevel_seg.storage.job_records import write_job_record
from lowlevel_seg.storage.model_file import save_model
from lowlevel_seg.storage.run_directory import RunDirectory
from lowlevel_seg.task_types import create_task_type
from lowlevel_seg.training.callbacks import BestEpochTracker, EpochLog, StopOnNonFinite
from lowlevel_seg.training.checkpoints import EpochCheckpoint
from lowlevel_seg.training.components import build_callbacks, record_components
from lowlevel_seg.training.factory import InitialModel, build_model, build_objective, build_trainer
from lowlevel_seg.training.loggers import open_logger
from lowlevel_seg.training.losses import get_loss
from lowlevel_seg.training.metadata import create_metadata
from lowlevel_seg.training.module import SegmentationModule
from lowlevel_seg.training.optimization import OptimizationConfig, validate_optimization
from lowlevel_seg.training.run_selection import SelectedRun, select_run
from lowlevel_seg.training.speed import list_speed_variants
from lowlevel_seg.training.wandb_logger import count_logged_epochs, log_result

logger = logging.getLogger(__name__)


class TrainingOutcome(NamedTuple):
    """The entries of `result.json`, and the run's directory unless it was temporary."""

    result: dict[str, Any]
    directory: RunDirectory | None


def run_command(config: TrainConfig) -> None:
    """Train and test the run of `config` unless it has finished, and print its scores."""
    result, directory = run_training(config)
    if not _is_rank_zero():
        return
    results.print_result(result)
    if directory:
        logger.info("Model:    %s", directory.model_path)
        logger.info("Examples: %s", directory.predictions_path)
        logger.info("Scores:   %s", directory.result_path)


def run_training(config: TrainConfig, extra_callbacks: Sequence[Callback] = ()) -> TrainingOutcome:
    """Train and test the run of `config`, or read its result if it has finished."""
    with allow_plugins(config.trusted_modules):
        if not config.trainer.fast_dev_run:
            return _prepare_and_run(config, extra_callbacks)
        trainer_config = config.trainer.model_copy(update={"limit_train_batches": config.trainer.fast_dev_run})
        with TemporaryDirectory() as temporary_directory:
            updates = {"trainer": trainer_config, "epochs": 1, "logger": "none", "run_dir": Path(temporary_directory)}
            return TrainingOutcome(_prepare_and_run(config.model_copy(update=updates), extra_callbacks).result, None)


def _prepare_and_run(config: TrainConfig, extra_callbacks: Sequence[Callback]) -> TrainingOutcome:
    start_time = time.perf_counter()
    config = config.model_copy(update={"task": resolve_task_config(config)})
    task_type = create_task_type(config.task.classes)
    metric_suite = task_type.build_metric_suite(config.task.metrics, config.task.stretch)
    get_loss(config.loss, task_type)  # An invalid name fails before any image is read.
    data = SegmentationData.from_train_config(config)
    model = _build_initial_model(config)
    if model.parent_metadata:
        data.exclude_training_images(model.parent_metadata, config.data)
        config = _apply_init_architecture(config, model)
    if not config.test:
        data.disable_test_split()
    if config.trainer.fast_dev_run:
        data.limit_scored_images(config.trainer.fast_dev_run * config.batch_size)
    config = record_components(config, extra_callbacks)
    callbacks = build_callbacks(config, extra_callbacks)
    run = select_run(config, data.splits, model.segmenter)
    if not _is_rank_zero():
        if run.directory.result_path.exists():
            return TrainingOutcome(run.directory.read_result(), run.directory)
        return TrainingOutcome(_train_and_test(run, model, data, metric_suite, callbacks, None), run.directory)

    with run.directory.acquire_lock(run.run_hash, run.config.model_dump(mode="json", by_alias=True)):
        if run.directory.result_path.exists():
            logger.info("This run has already finished.")
            if config.name:
                run.directory.rename_experiment(config.name)
        else:
            logged_config = run.config.model_copy(update={"backbone": model.architecture.backbone})
            with open_logger(logged_config, run.directory, data.splits.list_departures()) as experiment_logger:
                result = _train_and_test(run, model, data, metric_suite, callbacks, experiment_logger)
            result["wall_seconds"] = round(time.perf_counter() - start_time, 1)
            result["finished_at"] = datetime.now(UTC).isoformat()
            write_json(run.directory.result_path, result)
    write_job_record(run.directory.path, run.run_hash)
    return TrainingOutcome(run.directory.read_result(), run.directory)


def _is_rank_zero() -> bool:
    return rank_zero_only.rank == 0  # type: ignore[attr-defined]


def _build_initial_model(config: TrainConfig) -> InitialModel:
    for target in config.external_targets:
        import_target(target)  # Before seeding, since an import may draw random numbers.
    validate_optimization(list_speed_variants(config)[0])
    return build_model(config)


def _apply_init_architecture(config: TrainConfig, model: InitialModel) -> TrainConfig:
    updates = {**dict(model.architecture), "r": model.architecture.tuner.get("r"), "label": f"{config.task.name}-init"}
    return config.model_copy(update=updates)


@disable_tf32()
def _train_and_test(
    run: SelectedRun,
    model: InitialModel,
    data: SegmentationData,
    metric_suite: MetricSuite,
    user_callbacks: Sequence[Callback],
    experiment_logger: Logger | None,
) -> dict[str, Any]:
    wandb_logger = experiment_logger if isinstance(experiment_logger, WandbLogger) else None
    config, _, directory = run
    segmenter = model.segmenter
    objective = build_objective(config, segmenter)
    best_epoch_tracker = BestEpochTracker()
    epoch_log = EpochLog(directory.log_path, count_logged_epochs(wandb_logger) if wandb_logger else 0)
    checkpoint = EpochCheckpoint(directory.checkpoint_path)
    trainer = build_trainer(
        config.trainer,
        config.epochs,
        callbacks=[StopOnNonFinite(), best_epoch_tracker, epoch_log, *user_callbacks, checkpoint],
        loggers=[experiment_logger] if experiment_logger else [],
        sync_batchnorm=data.task_type.syncs_batchnorm,
    )
    metadata = create_metadata(config, data, model)
    data_description = results.describe_data(data)
    is_resuming = directory.checkpoint_path.exists()
    if trainer.is_global_zero:
        results.log_data_description(data_description)
        _log_hyperparameters(config, model)
        logger.info("%s in %s", "Resuming" if is_resuming else "Training", directory.path)

    optimization = OptimizationConfig.from_train_config(config)
    use_cuda_graph = bool(config.compile)
    module = SegmentationModule(
        segmenter, metadata, metric_suite, objective, optimization, config.seed, score_with_cuda_graph=use_cuda_graph
    )
    try:
        trainer.fit(module, datamodule=data, ckpt_path=directory.checkpoint_path if is_resuming else None)
    except MisconfigurationException as error:
        raise InputError(f"A callback or a trainer key does not suit this run: {error}") from error
    except SIGTERMException:  # Lightning would exit with status 0, as if the run had finished.
        logger.warning("Stopped. The same command resumes from the last finished epoch.")
        sys.exit(128 + signal.SIGTERM)

    segmenter.load_stored_state_dict(best_epoch_tracker.best_weights or module.inference_model.get_stored_state_dict())
    operating_point = None
    if trainer.is_global_zero:
        if data.datasets["val"]:
            engine = TorchEngine.from_metadata(segmenter.to(trainer.strategy.root_device).eval(), metadata)
            operating_point = select_threshold(engine, data.datasets["val"][0], config.task, config.batch_size)
        if operating_point:
            metadata = metadata.model_copy(update={"threshold": operating_point.threshold})
        save_model(directory.model_path, segmenter, metadata)
    # A module without the objective scores exactly the weights that were saved.
    module = SegmentationModule(segmenter, metadata, metric_suite, score_with_cuda_graph=use_cuda_graph)
    result = {
        **results.score_model(trainer, module, data, directory),
        "task": config.task.name,
        "epoch": best_epoch_tracker.best_epoch or len(epoch_log.rows),
        "seed": config.seed,
        "parameters": segmenter.count_parameters(),
        "backbone": {"weights": model.architecture.backbone.weights, "fingerprint": metadata.fingerprint},
        "init": format_model_location(config.init) if config.init else None,
        "data_digest": hash_bytes(json.dumps(data.splits.list_file_digests()).encode()),
        **data_description,
        **results.describe_platform(trainer),
        "training_seconds": round(sum(row["seconds"] for row in epoch_log.rows), 1),
    }
    if trainer.is_global_zero:
        examples = predict_examples(trainer, module, data)
        result |= write_examples(examples, directory)
        if operating_point:
            result |= write_operating_point(operating_point, directory)
        epoch_log.send_to_loggers(trainer)  # A run that resumed after its last epoch has sent none.
        if wandb_logger:
            log_result(wandb_logger, result, examples, config.task)
    return result


def _log_hyperparameters(config: TrainConfig, model: InitialModel) -> None:
    backbone = model.architecture.backbone
    licence = "not pretrained" if backbone.weights == RANDOM else backbone.licence
    if licence and backbone.weights not in (RANDOM, backbone.hub):
        licence = f"its default weights: {licence}"
    logger.info("backbone: %s%s", backbone.weights, f" ({licence})" if licence else "")
    logger.info(
        f"{model.segmenter.count_parameters()['trainable']:,} trained parameters; {config.size} px, "
        f"loss {config.loss}, lr {config.lr:g}, batch {config.batch_size}, {config.epochs} epochs, "
        f"seed {config.seed}, precision {config.trainer.precision}"
    )
