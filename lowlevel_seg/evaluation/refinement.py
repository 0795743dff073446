"""`evaluate refine=sam`: scores each variant of the refinement from one pass of SAM per image."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lowlevel_seg.config.schema import EvaluateConfig
from lowlevel_seg.data.samples import SampleSet
from lowlevel_seg.inference.predictor import Predictor
from lowlevel_seg.metrics.functional.suite import MetricResults, MetricSuite, group_by_protocol
from lowlevel_seg.refine import Refiner
from lowlevel_seg.refine.refiner import FINAL_ROW
from lowlevel_seg.selection import select_evenly_spaced
from lowlevel_seg.storage.files import write_csv, write_png
from lowlevel_seg.storage.run_directory import RunDirectory
from lowlevel_seg.visualization.image_grid import Panel, draw_image_grid
from lowlevel_seg.visualization.refinement import create_refinement_panels

logger = logging.getLogger(__name__)

_EXAMPLES_PER_DATASET = 6


def score_with_refinement(
    predictor: Predictor,
    refiner: Refiner,
    metric_suite: MetricSuite,
    sample_sets: Sequence[SampleSet],
    config: EvaluateConfig,
) -> dict[str, Any]:
    """Score `sample_sets` after refinement, write the files of `config.output`, and return the result entries."""
    metric_suite = replace(metric_suite, size=predictor.engine.size)
    entries: dict[str, Any] = {"scores": {}, "left_out": {}, "ablation": {}}
    panel_rows = []
    csv_rows = []
    for sample_set in sample_sets:
        name = sample_set.name
        results, example_rows = _score_sample_set(predictor, refiner, metric_suite, sample_set, config)
        entries["scores"][name] = group_by_protocol(results[FINAL_ROW].scores)
        entries["left_out"][name] = group_by_protocol(results[FINAL_ROW].left_out)
        entries["ablation"][name] = {variant: group_by_protocol(results[variant].scores) for variant in results}
        panel_rows += example_rows
        sample_names = [sample.name for sample in sample_set.samples]
        for variant, variant_results in results.items():
            csv_rows += [[name, variant, *row] for row in variant_results.list_rows(sample_names)]
    if config.output:
        output_directory = RunDirectory(config.output)
        header = ["dataset", "row", "image", *map("/".join, metric_suite.definitions)]
        write_csv(output_directory.per_image_path, header, csv_rows)
        write_png(output_directory.refinement_path, draw_image_grid(panel_rows))
    assert config.refine is not None
    return {**entries, **metric_suite.describe_thresholds(), "refine": config.refine.model_dump()}


def _score_sample_set(
    predictor: Predictor, refiner: Refiner, metric_suite: MetricSuite, sample_set: SampleSet, config: EvaluateConfig
) -> tuple[dict[str, MetricResults], list[list[Panel]]]:
    """Return the results by variant, and the rows of `refinement.png`."""
    task_type = predictor.engine.task_type
    sample_count = len(sample_set.samples)
    example_indices = select_evenly_spaced(range(sample_count), _EXAMPLES_PER_DATASET)
    measurements = defaultdict(list)
    panel_rows = []
    for index, sample in enumerate(sample_set.samples):
        image = sample.read_image()
        target = sample.read_mask().scoring_target
        refined = refiner(image, predictor.probabilities(image, batch_size=config.batch_size), config.ablation)
        for variant, labels in refined.rows.items():
            measurements[variant].append(metric_suite.measure_image(task_type.labels_to_prediction(labels), target))
        if index in example_indices:
            panel_rows.append(create_refinement_panels(sample.name, image, refined, task_type))
        logger.info("refined %d/%d of %s", index + 1, sample_count, sample_set.name)
    results = {}
    for variant, per_image in measurements.items():
        stacked = {key: np.stack([values[key] for values in per_image]) for key in metric_suite.definitions}
        results[variant] = metric_suite.compute_results(stacked)
    return results, panel_rows
