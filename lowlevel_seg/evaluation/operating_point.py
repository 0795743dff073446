"""Selects a binary model's threshold on its validation set."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from lowlevel_seg.config.schema import TaskConfig
from lowlevel_seg.data.cache import CachedDataset
from lowlevel_seg.data.torch_datasets import EvaluationDataset, collate_evaluation_batch
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.metrics.functional.confusion import DEFAULT_THRESHOLD
from lowlevel_seg.metrics.functional.histogram import Float64Array
from lowlevel_seg.metrics.functional.suite import MetricSuite
from lowlevel_seg.metrics.functional.threshold_curves import (
    THRESHOLDS,
    compute_threshold_curves,
    count_at_each_threshold,
    get_selection_metric,
)
from lowlevel_seg.storage.files import write_png
from lowlevel_seg.storage.run_directory import RunDirectory
from lowlevel_seg.system import create_decoding_pool


class OperatingPoint(NamedTuple):
    """The best threshold on a validation set, and the standard protocol's scores there."""

    threshold: float
    metric: str
    score: float
    default_score: float  # at the threshold 0.5
    curves: dict[str, Float64Array]  # by metric, with one score for each of `THRESHOLDS`


def select_threshold(
    engine: TorchEngine, validation_dataset: CachedDataset, task: TaskConfig, batch_size: int = 4
) -> OperatingPoint | None:
    """Select the threshold with the best validation score. Of equal scores, the one nearest to 0.5 is selected.

    Args:
        engine: The trained model.
        validation_dataset: The images on which to select. Never pass a test set.
        task: The metric is the first of `task.metrics` that is `ber`, `f1`, `f_beta` or `iou`, or else `iou`.
        batch_size: The number of images per forward pass.

    Returns:
        The operating point, or None if the model has several classes or the metric is undefined on these images.
    """
    if engine.task_type.foreground_label is None:
        return None
    metric = get_selection_metric(task.metrics)
    metric_suite = MetricSuite([metric], ["standard"])
    curves = compute_threshold_curves(_count_dataset(engine, validation_dataset, metric_suite, batch_size), metric)
    scores = curves[metric]
    if np.isnan(scores).any():
        return None
    indices = np.abs(THRESHOLDS - DEFAULT_THRESHOLD).argsort(kind="stable")
    best_index = indices[metric_suite.get_signed_score(scores[indices]).argmax()]
    return OperatingPoint(
        float(THRESHOLDS[best_index]), metric, float(scores[best_index]), float(scores[indices[0]]), curves
    )


def write_operating_point(operating_point: OperatingPoint, run_directory: RunDirectory) -> dict[str, Any]:
    """Write `thresholds.png`, and return the result entry `operating_point`."""
    from lowlevel_seg.visualization.curves import draw_threshold_curves  # Matplotlib is slow to import.

    entry = operating_point._asdict()
    curves = entry.pop("curves")
    title = f"The best {operating_point.metric} on the validation set is at threshold {operating_point.threshold:g}"
    image = draw_threshold_curves(title, THRESHOLDS, {"validation": curves}, operating_point.threshold)
    write_png(run_directory.thresholds_path, image)
    return {"operating_point": entry}


def _count_dataset(
    engine: TorchEngine, cached_dataset: CachedDataset, metric_suite: MetricSuite, batch_size: int
) -> list[Float64Array]:
    """Return each image's confusion counts at every threshold."""

    def count_image(logits: Any, mask: Any) -> Float64Array:
        (pairs_by_protocol,) = metric_suite.build_pairs([expit(logits[0])], mask)
        return count_at_each_threshold(pairs_by_protocol["standard"])

    dataset = EvaluationDataset(cached_dataset)
    indices = range(len(dataset))
    image_counts: list[Float64Array] = []
    with create_decoding_pool() as pool:
        for start in indices[::batch_size]:
            batch = collate_evaluation_batch(list(pool.map(dataset.__getitem__, indices[start : start + batch_size])))
            predictions = engine.task_type.predict_for_scoring(engine, batch.images)
            image_counts += pool.map(count_image, predictions, batch.masks)
    return image_counts
