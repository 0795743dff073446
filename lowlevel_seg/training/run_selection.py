"""Computes a run's hash, and selects its directory."""

import json
from typing import NamedTuple

from lowlevel_seg.config.schema import HASH_EXCLUDED_FIELDS, TrainConfig
from lowlevel_seg.data.splits import Splits
from lowlevel_seg.file_digests import hash_bytes
from lowlevel_seg.models import Segmenter
from lowlevel_seg.storage.model_file import get_model_path
from lowlevel_seg.storage.run_directory import RunDirectory
from lowlevel_seg.training.speed import list_speed_variants


class SelectedRun(NamedTuple):
    """A config with `speed` resolved, and the hash and directory of its run."""

    config: TrainConfig
    run_hash: str
    directory: RunDirectory


def select_run(config: TrainConfig, splits: Splits, segmenter: Segmenter) -> SelectedRun:
    """Return the run of `config` that has already been started, on any kind of device, or else a new one."""
    if config.init:
        weights_digest = hash_bytes(get_model_path(config.init).read_bytes())
    else:
        weights_digest = segmenter.backbone.fingerprint
    file_digests = splits.list_file_digests()
    runs = []
    for variant in list_speed_variants(config):
        # Omitting defaults lets a later release add a field without changing the hashes of stored runs.
        values = variant.model_dump(mode="json", exclude=HASH_EXCLUDED_FIELDS, exclude_defaults=True)
        run_hash = hash_bytes(json.dumps([values, file_digests, weights_digest], sort_keys=True).encode())
        directory = RunDirectory(config.run_dir or config.runs / f"{config.label}-{run_hash[:8]}")
        runs.append(SelectedRun(variant, run_hash, directory))
    return next((run for run in runs if run.directory.has_progress(run.run_hash)), runs[0])
