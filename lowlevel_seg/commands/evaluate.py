"""`evaluate`: scores a saved model on images that it has not learned from."""

import logging
from dataclasses import replace
from typing import Any

import torch
from lightning import Trainer

from lowlevel_seg.config.schema import EvaluateConfig
from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.errors import InputError
from lowlevel_seg.evaluation import results
from lowlevel_seg.evaluation.examples import predict_examples, write_examples
from lowlevel_seg.evaluation.negatives import add_negative_set
from lowlevel_seg.evaluation.refinement import score_with_refinement
from lowlevel_seg.evaluation.robustness import score_robustness, write_robustness_curves
from lowlevel_seg.inference.predictor import Predictor
from lowlevel_seg.inference.thresholds import resolve_threshold
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.metrics.functional.suite import MetricSuite
from lowlevel_seg.refine import Refiner
from lowlevel_seg.storage.files import write_json
from lowlevel_seg.storage.hub import format_model_location
from lowlevel_seg.storage.model_file import ModelMetadata, load_model
from lowlevel_seg.storage.ownership import remove_generated_output, reserve_outputs
from lowlevel_seg.storage.run_directory import RunDirectory, validate_not_run_directory
from lowlevel_seg.task_types import create_task_type
from lowlevel_seg.training.factory import build_trainer
from lowlevel_seg.training.module import SegmentationModule

logger = logging.getLogger(__name__)

_AUTOCAST_DTYPES: dict[str | None, torch.dtype] = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def run_command(config: EvaluateConfig) -> dict[str, Any]:
    """Score `config.model`, print the result, write it to `config.output` if that is set, and return it."""
    output_directory = RunDirectory(config.output) if config.output else None
    if output_directory:
        validate_not_run_directory(output_directory.path)
        output_paths = output_directory.list_evaluation_files(bool(config.refine), bool(config.perturbations))
        reserve_outputs("evaluate", output_paths)
    segmenter, metadata = load_model(config.model, config.backbone.weights)
    metric_suite = _build_metric_suite(config, metadata)
    data = SegmentationData.from_evaluate_config(config, metadata)
    if config.negatives:
        data.splits = add_negative_set(data.splits, config.negatives, metadata, config.bit_depth)
    trainer = build_trainer(config.trainer)
    data_description = results.describe_data(data)
    if trainer.is_global_zero:
        results.log_data_description(data_description)
    scoring_dtype = _AUTOCAST_DTYPES.get(config.trainer.precision)
    module = SegmentationModule(segmenter, metadata, metric_suite, scoring_dtype=scoring_dtype)
    result = {
        **_compute_scores(config, trainer, module, data, output_directory),
        "task": metadata.task.name,
        "model": format_model_location(config.model),
        **data_description,
        **results.describe_platform(trainer),
    }
    if config.threshold == "best":
        result["threshold_source"] = "best"
    if trainer.is_global_zero:
        if output_directory:
            _update_robustness_plot(config, result, metric_suite, output_directory)
            write_json(output_directory.result_path, result)
        results.print_result(result)
        if output_directory:
            logger.info("Scores and examples: %s", output_directory.path)
    return result


def _build_metric_suite(config: EvaluateConfig, metadata: ModelMetadata) -> MetricSuite:
    task = metadata.task
    task_type = create_task_type(task.classes)
    if task_type.foreground_label is None and (config.negatives or config.threshold is not None):
        raise InputError(
            f"negatives and threshold are for binary models, and model={config.model} has "
            f"{len(task.class_names)} classes. Remove them."
        )
    metric_suite = task_type.build_metric_suite(config.metrics or task.metrics, task.stretch)
    if config.negatives:
        metric_suite = metric_suite.add_image_metrics()
    if config.threshold is None:
        return metric_suite
    return replace(metric_suite, threshold=resolve_threshold(config.threshold, metadata.threshold, config.model))


def _compute_scores(
    config: EvaluateConfig,
    trainer: Trainer,
    module: SegmentationModule,
    data: SegmentationData,
    output_directory: RunDirectory | None,
) -> dict[str, Any]:
    if config.refine:
        device = str(trainer.strategy.root_device)
        predictor = Predictor(TorchEngine.from_metadata(module.segmenter.to(device), module.metadata))
        refiner = Refiner(config.refine, device).load_model()
        sample_sets = [dataset.sample_set for dataset in data.datasets["test"]]
        return score_with_refinement(predictor, refiner, module.metric_suite, sample_sets, config)
    has_negatives = config.negatives is not None
    entries = results.score_model(trainer, module, data, output_directory, has_negatives)
    if has_negatives:
        entries["negatives"] = len(data.datasets["test"][-1])
    if config.perturbations:
        clean_scores = entries["scores"]
        entries["robustness"] = score_robustness(
            trainer, module, data, config.perturbations, clean_scores, has_negatives
        )
    if output_directory and trainer.is_global_zero:
        entries |= write_examples(predict_examples(trainer, module, data), output_directory)
    return entries


def _update_robustness_plot(
    config: EvaluateConfig, result: dict[str, Any], metric_suite: MetricSuite, output_directory: RunDirectory
) -> None:
    """Write the plot, or remove that of an earlier evaluation, which would not match the new `result.json`."""
    if config.perturbations:
        metric = metric_suite.primary_metric.metric
        write_robustness_curves(result["robustness"], str(config.model), metric, output_directory)
    else:
        remove_generated_output("evaluate", output_directory.robustness_path)
