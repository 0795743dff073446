"""`evaluate` with all 21 perturbation levels, against as many plain scoring passes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from lowlevel_seg.config.compose import compose_train_config
from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.discovery import find_test_sets
from lowlevel_seg.data.loaders import LoaderOptions
from lowlevel_seg.evaluation.perturbations import PERTURBATIONS
from lowlevel_seg.evaluation.results import score_model
from lowlevel_seg.evaluation.robustness import score_robustness
from lowlevel_seg.metrics.functional.suite import MetricSuite
from lowlevel_seg.storage.model_file import ArchitectureConfig, ModelMetadata
from lowlevel_seg.task_types import BinaryTaskType
from lowlevel_seg.training.factory import build_trainer
from lowlevel_seg.training.module import SegmentationModule
from scripts.bench.harness import run_benchmark
from scripts.bench.models import write_dataset

IMAGE_COUNT = 4
INPUT_SIZE = 224
LEVEL_COUNT = sum(len(perturbation.levels) for perturbation in PERTURBATIONS.values())


def set_up_scoring(root: Path, is_perturbed: bool) -> Callable[[], object]:
    """Return a function that scores `LEVEL_COUNT` times, on perturbed or on already decoded clean images."""
    torch.manual_seed(0)
    overrides = ["task=forgery", "recipe=strong", "data=folder", "trainer.enable_progress_bar=false"]
    config = compose_train_config(overrides)
    architecture = ArchitectureConfig(backbone=config.backbone, tuner=config.tuner, decoder=config.decoder)
    metadata = ModelMetadata(
        blueprint=architecture,
        fingerprint=None,
        size=INPUT_SIZE,
        task=config.task,
        data=config.data,
        split_seed=0,
        trained_on=[],
        selected_on=[],
    )
    module = SegmentationModule(architecture.build_segmenter("random"), metadata, MetricSuite(config.task.metrics))
    splits = find_test_sets(config.data, config.task, root, 0, INPUT_SIZE)
    data = SegmentationData(splits, BinaryTaskType(), INPUT_SIZE, LoaderOptions())
    trainer = build_trainer(config.trainer.model_copy(update={"precision": "32-true"}))
    clean_scores = score_model(trainer, module, data, None)["scores"]
    if is_perturbed:
        return partial(score_robustness, trainer, module, data, list(PERTURBATIONS), clean_scores)
    return lambda: [score_model(trainer, module, data, None) for _ in range(LEVEL_COUNT)]


def run_benchmarks(directory: Path) -> None:
    """Time both candidates with DINOv2-S and LoRA."""
    write_dataset(directory / "data", IMAGE_COUNT)
    candidates = {
        f"{LEVEL_COUNT} plain passes": partial(set_up_scoring, directory / "data", is_perturbed=False),
        f"{LEVEL_COUNT} perturbation levels": partial(set_up_scoring, directory / "data", is_perturbed=True),
    }
    title = f"Scoring {IMAGE_COUNT} images of 640x480 with DINOv2-S at {INPUT_SIZE} px"
    run_benchmark(title, candidates, rounds=1, repeats=1, warm_ups=0)
