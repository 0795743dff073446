"""`evaluate perturbations=[...]`: scores every level of each perturbation in one pass over the images."""

import logging
import zlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from lightning import Trainer
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import DistributedSampler

from lowlevel_seg.data.cache import CachedDataset
from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.io.images import UInt8Array, resize_to_square
from lowlevel_seg.data.torch_datasets import EvaluationDataset, collate_evaluation_batch
from lowlevel_seg.evaluation.negatives import ScoredSet, merge_negative_results
from lowlevel_seg.evaluation.perturbations import PERTURBATIONS
from lowlevel_seg.metrics.functional.suite import MetricResults, group_by_protocol
from lowlevel_seg.storage.files import write_png
from lowlevel_seg.storage.run_directory import RunDirectory
from lowlevel_seg.system import create_decoding_pool
from lowlevel_seg.training.module import SegmentationModule

logger = logging.getLogger(__name__)

_PREFETCH_COUNT = 8  # perturbed images that are prepared ahead of the forward pass


class _Condition(NamedTuple):
    perturbation: str
    level: float


class _PendingInput(NamedTuple):
    condition_index: int
    image: Future[UInt8Array]
    mask: NDArray[Any]


def score_robustness(
    trainer: Trainer,
    module: SegmentationModule,
    data: SegmentationData,
    perturbations: Sequence[str],
    clean_scores: Mapping[str, Any],
    has_negatives: bool = False,
) -> dict[str, Any]:
    """Score the test sets at each level of `perturbations`. In a distributed run, every rank must call it.

    Args:
        trainer: Provides the device and the rank.
        module: The model and its metrics.
        data: The test sets.
        perturbations: Keys of `PERTURBATIONS`.
        clean_scores: The `scores` entry of the unperturbed images, which is each curve's first point.
        has_negatives: Whether the last test set holds the negatives of all others.

    Returns:
        `{DATASET: {PERTURBATION: [{"level": number or None, "scores": {PROTOCOL: {METRIC: value}}}]}}`.
    """
    conditions = [_Condition(name, level) for name in perturbations for level in PERTURBATIONS[name].levels]
    module.to(trainer.strategy.root_device).eval()
    results_by_dataset = []
    for dataset in data.datasets["test"]:
        if trainer.is_global_zero:
            logger.info("Scoring %s at %d perturbation levels", dataset.sample_set.name, len(conditions))
        sampler: Any = DistributedSampler(
            EvaluationDataset(dataset), trainer.world_size, trainer.global_rank, shuffle=False
        )
        results_by_dataset.append(_score_dataset(module, dataset, list(sampler), conditions, data.options.batch_size))

    robustness: dict[str, Any] = {
        dataset_name: {name: [{"level": None, "scores": scores}] for name in perturbations}
        for dataset_name, scores in clean_scores.items()
    }
    for (name, level), results in zip(conditions, zip(*results_by_dataset, strict=True), strict=True):
        scored_sets = list(map(ScoredSet.from_dataset, data.datasets["test"], results))
        if has_negatives:
            scored_sets = merge_negative_results(module.metric_suite, scored_sets)
        for dataset_name, _, set_results in scored_sets:
            robustness[dataset_name][name].append({"level": level, "scores": group_by_protocol(set_results.scores)})
    return robustness


def write_robustness_curves(
    robustness: Mapping[str, Any], model_name: str, metric: str, output_directory: RunDirectory
) -> None:
    """Write `robustness.png`, with one row of panels per dataset."""
    from lowlevel_seg.visualization.robustness import draw_robustness_curves  # Matplotlib is slow to import.

    rows = [draw_robustness_curves({model_name: curves}, metric, dataset) for dataset, curves in robustness.items()]
    write_png(output_directory.robustness_path, Image.fromarray(np.vstack([np.asarray(row) for row in rows])))


def _score_dataset(
    module: SegmentationModule,
    dataset: CachedDataset,
    indices: Sequence[int],
    conditions: Sequence[_Condition],
    batch_size: int,
) -> list[MetricResults]:
    """Score this rank's `indices`, and return the whole dataset's results for each of `conditions`."""
    module.start_scoring([len(dataset)] * len(conditions))
    with create_decoding_pool() as pool:
        inputs = _submit_inputs(pool, dataset, indices, conditions)
        pending = deque(islice(inputs, _PREFETCH_COUNT))
        while pending:
            pending.extend(islice(inputs, batch_size))
            items = [pending.popleft() for _ in range(min(batch_size, len(pending)))]
            batch = collate_evaluation_batch([(item.image.result(), item.mask) for item in items])
            module.score_batch(batch, [item.condition_index for item in items])
    return module.finish_scoring()


def _submit_inputs(
    pool: Executor, dataset: CachedDataset, indices: Sequence[int], conditions: Sequence[_Condition]
) -> Iterator[_PendingInput]:
    """Decode each image and mask once, and start perturbing the image under each of `conditions`."""
    for index in indices:
        sample = dataset.sample_set.samples[index]
        image = np.asarray(sample.read_image()) if dataset.size else dataset[index].image
        mask = sample.read_mask().scoring_target
        # The noise depends only on the file, so every model, subset and process count gets the same.
        seed = zlib.crc32(sample.image_digest.encode())
        for condition_index, condition in enumerate(conditions):
            future = pool.submit(_create_input, image, condition, seed, dataset.size)
            yield _PendingInput(condition_index, future, mask)


def _create_input(image: UInt8Array, condition: _Condition, seed: int, size: int | None) -> UInt8Array:
    """Perturb `image` at its own resolution, then resize it to `size` unless that is None."""
    perturbed = PERTURBATIONS[condition.perturbation].apply(image, condition.level, seed)
    return resize_to_square(Image.fromarray(perturbed), size) if size else perturbed
