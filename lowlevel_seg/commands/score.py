"""The `score` subcommand: scores the prediction files of any methods, without importing torch."""

import logging
from dataclasses import replace

from lowlevel_seg.config.schema import ScoreConfig
from lowlevel_seg.evaluation.prediction_files import find_scoring_dataset, get_method_names
from lowlevel_seg.evaluation.prediction_measurements import measure_predictions
from lowlevel_seg.evaluation.prediction_scoring import aggregate_measurements, build_score_summary
from lowlevel_seg.evaluation.score_outputs import print_score_summary, reserve_score_outputs, write_score_outputs
from lowlevel_seg.metrics.functional.suite import MetricSuite
from lowlevel_seg.system import count_usable_cores

logger = logging.getLogger(__name__)


def run_command(config: ScoreConfig) -> None:
    """Score each directory in `config.predictions`, print the results, and write them if `config.output` is set."""
    output_paths = reserve_score_outputs(config.output) if config.output else None
    metric_suite = MetricSuite(config.metrics, stretch=config.task.stretch, size=config.size)
    if config.negatives:
        metric_suite = metric_suite.add_image_metrics()
    metric_suite = replace(metric_suite, threshold=config.threshold)
    method_names = get_method_names(config.predictions, config.names)
    dataset = find_scoring_dataset(config)

    max_workers = config.workers or count_usable_cores()
    measurements_by_method = measure_predictions(metric_suite, dataset.samples, config.bit_depth, max_workers)
    results_by_method = {
        method_name: aggregate_measurements(metric_suite, measurements, config.resamples, config.seed)
        for method_name, measurements in zip(method_names, measurements_by_method, strict=True)
    }
    summary = build_score_summary(config, dataset, metric_suite, results_by_method)
    if output_paths:
        write_score_outputs(output_paths, summary, dataset, metric_suite, results_by_method, config.bit_depth)

    for departure in dataset.departures:
        logger.info("note: %s", departure)
    print_score_summary(summary, dataset.name)
    if output_paths:
        logger.info(
            "Wrote %s, with %s, %s and %s in the same directory",
            output_paths.summary,
            output_paths.per_image.name,
            output_paths.curves.name,
            output_paths.worst_images.name,
        )
