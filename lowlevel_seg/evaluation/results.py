"""Scores a trained model, and assembles the entries of `result.json`."""

import logging
import platform
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

import torch
from lightning import Trainer

from lowlevel_seg import __version__
from lowlevel_seg.console import format_score, format_scoring_conditions, print_scores, print_table
from lowlevel_seg.data.cache import CachedDataset
from lowlevel_seg.data.datamodule import SegmentationData
from lowlevel_seg.data.splits import Splits
from lowlevel_seg.evaluation.negatives import ScoredSet, merge_negative_results
from lowlevel_seg.metrics.functional.suite import group_by_protocol
from lowlevel_seg.storage.files import write_csv
from lowlevel_seg.storage.run_directory import RunDirectory
from lowlevel_seg.training.module import SegmentationModule

logger = logging.getLogger(__name__)


def describe_data(data: SegmentationData) -> dict[str, Any]:
    """Return the result entries that describe the data: image counts, sources, defects and departures."""
    datasets = {split: split_datasets for split, split_datasets in data.datasets.items() if split_datasets}

    def map_datasets(describe: Callable[[CachedDataset], Any]) -> dict[str, dict[str, Any]]:
        return {
            split: {dataset.sample_set.name: describe(dataset) for dataset in datasets[split]} for split in datasets
        }

    def count_defects(dataset: CachedDataset) -> dict[str, int]:
        return {defect: len(names) for defect, names in dataset.list_defects().items()}

    sample_sets = {split: [dataset.sample_set for dataset in datasets[split]] for split in datasets}
    departures = Splits(absent=data.splits.absent, **sample_sets).list_departures()
    return {
        "images": map_datasets(len),
        "sources": map_datasets(lambda dataset: dataset.sample_set.source),
        "defects": map_datasets(count_defects),
        "absent": data.splits.absent,
        "departures": list(map(str, departures)),
        "departure_records": [departure._asdict() for departure in departures],
    }


def log_data_description(description: Mapping[str, Any]) -> None:
    """Log one line per dataset and per departure of a `describe_data` result."""
    for split, image_counts in description["images"].items():
        for name, image_count in image_counts.items():
            defects = "".join(f"; {count} {defect}" for defect, count in description["defects"][split][name].items())
            logger.info(
                "%s: %s, %d images (%s)%s", split, name, image_count, description["sources"][split][name], defects
            )
    for departure in description["departures"]:
        logger.info("note: %s", departure)


def score_model(
    trainer: Trainer,
    module: SegmentationModule,
    data: SegmentationData,
    output_directory: RunDirectory | None,
    has_negatives: bool = False,
) -> dict[str, Any]:
    """Score the validation and test sets, write `per_image.csv` to `output_directory`, and return the entries.

    With `has_negatives`, the last test set holds the negatives of all others.
    """
    scored_sets: list[ScoredSet] = []
    for split, run_stage in (("val", trainer.validate), ("test", trainer.test)):
        if data.datasets[split]:
            run_stage(module, datamodule=data, verbose=False)
            scored_sets += map(ScoredSet.from_dataset, data.datasets[split], module.metric_results)
    if has_negatives:
        scored_sets = merge_negative_results(module.metric_suite, scored_sets)
    if output_directory and trainer.is_global_zero:
        rows = [[name, *row] for name, image_names, results in scored_sets for row in results.list_rows(image_names)]
        header = ["dataset", "image", *map("/".join, module.metric_suite.definitions)]
        write_csv(output_directory.per_image_path, header, rows)
    return {
        "scores": {name: group_by_protocol(results.scores) for name, _, results in scored_sets},
        "left_out": {name: group_by_protocol(results.left_out) for name, _, results in scored_sets},
        **module.metric_suite.describe_thresholds(),
    }


def describe_platform(trainer: Trainer) -> dict[str, Any]:
    """Return the result entries for the package versions, the device and the process count."""
    device = trainer.strategy.root_device
    versions = {name: version(name) for name in ("torch", "lightning", "timm", "torchmetrics", "pillow")}
    return {
        "versions": {"lowlevel_seg": __version__, "python": platform.python_version(), **versions},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "processes": trainer.world_size,
    }


def print_result(result: Mapping[str, Any]) -> None:
    """Print a table of scores per dataset, and the robustness, ablation and operating point if `result` has them."""
    image_counts = result["images"].get("val", {}) | result["images"].get("test", {})
    for dataset in result["scores"]:
        print_scores(f"{dataset} ({format_scoring_conditions(image_counts[dataset], result)})", result, dataset)
    for dataset, curves in result.get("robustness", {}).items():
        _print_robustness(dataset, result["scores"][dataset]["standard"], curves)
    for dataset, variants in result.get("ablation", {}).items():
        columns = [scores["standard"] for scores in variants.values()]
        rows = [[metric, *(format_score(column[metric]) for column in columns)] for metric in columns[0]]
        print_table(f"{dataset}: refinement, standard protocol", ["metric", *variants], rows)
    if point := result.get("operating_point"):
        logger.info(
            "threshold=best is %g: validation %s %.4f, against %.4f at 0.5",
            *(point[key] for key in ("threshold", "metric", "score", "default_score")),
        )


def _print_robustness(dataset: str, clean_scores: Mapping[str, Any], curves: Mapping[str, Any]) -> None:
    rows = [["clean", "", *map(format_score, clean_scores.values())]]
    for perturbation, points in curves.items():
        for point in points[1:]:
            rows.append([perturbation, f"{point['level']:g}", *map(format_score, point["scores"]["standard"].values())])
    print_table(f"{dataset}: robustness, standard protocol", ["perturbation", "level", *clean_scores], rows)
