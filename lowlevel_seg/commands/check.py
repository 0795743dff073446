"""`check`: reads the data as training would, and reports all errors instead of stopping at the first."""

import logging
from collections import Counter
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from lowlevel_seg.config.schema import CheckConfig, Subject
from lowlevel_seg.console import print_table
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.cache import CachedDataset, cache_datasets, validate_datasets
from lowlevel_seg.data.discovery import find_splits, resolve_task_config
from lowlevel_seg.data.duplicates import find_duplicate_names
from lowlevel_seg.data.sources.catalog import get_catalog_entry
from lowlevel_seg.data.sources.unlabelled import UNREAD_ENCODING
from lowlevel_seg.errors import format_truncated_list
from lowlevel_seg.selection import select_evenly_spaced
from lowlevel_seg.storage.files import write_json, write_png
from lowlevel_seg.storage.ownership import reserve_outputs
from lowlevel_seg.task_types import TaskType, create_task_type
from lowlevel_seg.visualization.image_grid import Panel, create_panel, draw_image_grid
from lowlevel_seg.visualization.legend import append_legend

logger = logging.getLogger(__name__)

_DECODED_SIZE = 64
_OVERLAYS_PER_DATASET = 6
_OVERLAY_LEGENDS: dict[Subject, str] = {
    "street": "each class has a color, and unlabelled pixels are dark",
    "scene": "each class has a color, and unlabelled pixels are dark",
    "object": "pink should cover the foreground",
    "camouflage": "pink should cover the hidden object",
    "shadow": "pink should cover the shadow",
    "defocus": "pink should cover the sharp region",
    "forgery": "pink should cover the forged region",
}


def run_command(config: CheckConfig) -> None:
    """Write `check.json` and `overlays.png`, then raise `InputError` if training would."""
    report_path = config.output / "check.json"
    overlays_path = config.output / "overlays.png"
    reserve_outputs("check", [report_path, overlays_path])
    config = config.model_copy(update={"task": resolve_task_config(config)})
    task_type = create_task_type(config.task.classes)
    splits = find_splits(config, require_training_data=False)
    datasets = cache_datasets(splits, _DECODED_SIZE, cache_gb=0)
    entries = [(split, dataset) for split in datasets for dataset in datasets[split]]
    report: dict[str, Any] = {
        "sets": {_format_label(split, dataset): _describe_dataset(dataset, task_type) for split, dataset in entries},
        "absent": splits.absent,
        "departures": list(map(str, splits.list_departures())),
        "duplicates": _find_cross_split_duplicates(entries),
    }
    _print_report(report)
    write_json(report_path, report)
    logger.info("Report:   %s", report_path)
    rows = [_create_overlay_panels(_format_label(split, dataset), dataset, task_type) for split, dataset in entries]
    if any(rows):
        grid = draw_image_grid([row for row in rows if row])
        write_png(overlays_path, append_legend(grid, task_type.create_overlay_legend()))
        logger.info("Overlays: %s (%s)", overlays_path, _OVERLAY_LEGENDS[config.task.subject])
    validate_datasets(datasets)
    splits.validate_masks_exist(task_type)


def _format_label(split: str, dataset: CachedDataset) -> str:
    return f"{dataset.sample_set.name} ({split})"


def _describe_dataset(dataset: CachedDataset, task_type: TaskType) -> dict[str, Any]:
    encodings: Counter[str] = Counter()
    label_fractions = {}  # by sample name
    for sample, statistics in zip(dataset.sample_set.samples, dataset.statistics, strict=True):
        if statistics:
            encodings[statistics.encoding] += 1
            if statistics.encoding != UNREAD_ENCODING:
                label_fractions[sample.name] = statistics.label_fractions

    def compute_mean_fraction(label: int | None) -> float | None:
        if label is None or not label_fractions:
            return None
        return float(np.mean([fractions.get(label, 0) for fractions in label_fractions.values()]))

    empty_labels = {IGNORE_INDEX} if task_type.foreground_label is None else {IGNORE_INDEX, 0}
    class_names = task_type.class_names if label_fractions else ()
    return {
        "source": dataset.sample_set.source,
        "format": dataset.sample_set.format_name,
        "pairs": len(dataset),
        "unusable": dataset.errors,
        "defects": dataset.list_defects(),
        "encodings": dict(encodings.most_common()),
        "empty_masks": [name for name, fractions in label_fractions.items() if set(fractions) <= empty_labels],
        "foreground_share": compute_mean_fraction(task_type.foreground_label),
        "class_shares": {name: compute_mean_fraction(class_id) for class_id, name in enumerate(class_names)},
    }


def _find_cross_split_duplicates(entries: list[tuple[str, CachedDataset]]) -> dict[str, list[tuple[str, str]]]:
    duplicates = {}
    for (reference_split, references), (query_split, queries) in combinations(entries, 2):
        if reference_split != query_split and (name_pairs := find_duplicate_names(queries, references)):
            key = f"{_format_label(query_split, queries)} in {_format_label(reference_split, references)}"
            duplicates[key] = name_pairs
    return duplicates


def _print_report(report: Mapping[str, Any]) -> None:
    rows = []
    for label, description in report["sets"].items():
        counts = (description["pairs"], len(description["unusable"]), len(description["empty_masks"]))
        foreground = "" if description["foreground_share"] is None else f"{description['foreground_share']:.1%}"
        rows.append([label, *map(str, counts), foreground, description["source"]])
    print_table("Datasets", ["set", "pairs", "unusable", "empty masks", "foreground", "from"], rows)
    for label, description in report["sets"].items():
        if description["format"]:
            logger.info("%s: the format is %s", label, description["format"])
        encodings = [f"{encoding} ({count})" for encoding, count in description["encodings"].items()]
        logger.info("%s: masks are %s", label, format_truncated_list(encodings, 5))
        if description["class_shares"]:
            fractions = [f"{name} {fraction:.1%}" for name, fraction in description["class_shares"].items()]
            logger.info("%s: %s", label, ", ".join(fractions))
        for defect, names in description["defects"].items():
            logger.info("%s: %d %s: %s", label, len(names), defect, format_truncated_list(names, 3))
    for departure in report["departures"]:
        logger.info("%s", departure)
    for name in dict.fromkeys(name for names in report["absent"].values() for name in names):
        logger.info("%s is at %s", name, get_catalog_entry(name).download)
    for datasets, name_pairs in report["duplicates"].items():
        examples = format_truncated_list([" ~ ".join(names) for names in name_pairs], 3)
        logger.info("%d near duplicates of %s: %s", len(name_pairs), datasets, examples)


def _create_overlay_panels(label: str, dataset: CachedDataset, task_type: TaskType) -> list[Panel]:
    samples = [
        sample
        for sample, statistics in zip(dataset.sample_set.samples, dataset.statistics, strict=True)
        if statistics and statistics.encoding != UNREAD_ENCODING
    ]
    panels = []
    for index, sample in enumerate(select_evenly_spaced(samples, _OVERLAYS_PER_DATASET)):
        overlay = task_type.draw_overlay(sample.read_image(), sample.read_mask().pixels)
        panels.append(create_panel(sample.name if index else label, overlay))
    return panels
