"""Reads and measures prediction files, in parallel worker processes."""

import multiprocessing
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from lowlevel_seg.data.io.predictions import (
    ValueRange,
    read_prediction,
    validate_prediction_shape,
    validate_value_ranges,
)
from lowlevel_seg.evaluation.prediction_files import ScoringSample
from lowlevel_seg.metrics.functional.histogram import Float64Array
from lowlevel_seg.metrics.functional.suite import Measurements, MetricSuite
from lowlevel_seg.metrics.functional.threshold_curves import count_at_each_threshold

_CHUNK_SIZE = 4  # samples per task of a worker process


class ImageMeasurements(NamedTuple):
    """The measurements of one method on one image."""

    measurements: Measurements
    threshold_counts: Float64Array  # (4, 255): the confusion counts at each threshold
    prediction_path: Path
    value_range: ValueRange
    has_foreground: bool  # in the mask
    has_mask: bool  # False for an image of `negatives`


def measure_predictions(
    metric_suite: MetricSuite, samples: Sequence[ScoringSample], bit_depth: int | None, max_workers: int
) -> list[Sequence[ImageMeasurements]]:
    """Read, validate and measure every prediction file. The result is indexed by method, then by sample."""
    measure_sample = partial(_measure_sample, metric_suite, bit_depth)
    worker_count = min(max_workers, len(samples) // _CHUNK_SIZE)
    if worker_count < 2:
        measurements_by_sample = [measure_sample(sample) for sample in samples]
    else:
        with ProcessPoolExecutor(worker_count, initializer=_initialize_worker) as executor:
            measurements_by_sample = list(executor.map(measure_sample, samples, chunksize=_CHUNK_SIZE))

    measurements_by_method: list[Sequence[ImageMeasurements]] = list(zip(*measurements_by_sample, strict=True))
    for images in measurements_by_method:
        validate_value_ranges(
            [image.prediction_path for image in images],
            [image.value_range for image in images],
            [image.has_foreground for image in images],
        )
    return measurements_by_method


def _measure_sample(metric_suite: MetricSuite, bit_depth: int | None, sample: ScoringSample) -> list[ImageMeasurements]:
    """Measure all methods on one sample, so that they share the computations on its mask."""
    predictions = [read_prediction(path, bit_depth) for path in sample.prediction_paths]
    if sample.read_mask:
        mask = sample.read_mask()
        for path, prediction in zip(sample.prediction_paths, predictions, strict=True):
            validate_prediction_shape(path, prediction.values.shape, mask.pixels.shape)
        pairs_by_method = metric_suite.build_pairs(
            [prediction.values for prediction in predictions], mask.scoring_target
        )
    else:
        pairs_by_method = []
        for prediction in predictions:
            pairs_by_method += metric_suite.build_pairs([prediction.values], np.zeros(prediction.values.shape, bool))
    return [
        ImageMeasurements(
            measurements=metric_suite.measure_pairs(pairs_by_protocol),
            threshold_counts=count_at_each_threshold(pairs_by_protocol["standard"]),
            prediction_path=path,
            value_range=prediction.value_range,
            has_foreground=pairs_by_protocol["standard"].target.is_positive,
            has_mask=sample.read_mask is not None,
        )
        for path, prediction, pairs_by_protocol in zip(
            sample.prediction_paths, predictions, pairs_by_method, strict=True
        )
    ]


def _initialize_worker() -> None:
    cv2.setNumThreads(0)  # the worker processes already use the available cores
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """Exit this worker when its parent process exits: a killed parent cannot shut down the executor."""
    parent_process = multiprocessing.parent_process()
    assert parent_process is not None
    parent_process.join()
    os._exit(1)
