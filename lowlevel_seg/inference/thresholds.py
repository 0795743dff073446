"""Resolves the `threshold` that a user gives to the number that each model applies."""

from collections.abc import Mapping
from typing import Literal

from lowlevel_seg.config.schema.predict import validate_threshold
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.engine import Engine
from lowlevel_seg.task_types.base import DEFAULT_THRESHOLD

Threshold = float | Literal["best"]


def resolve_thresholds(engines: Mapping[str, Engine], threshold: Threshold | None) -> dict[str, float]:
    """Return each model's threshold by name: `threshold`, the model's own for "best", or 0.5 for None.

    Raises:
        InputError: If `threshold` is invalid, if no model is binary, or if a binary one stores no threshold for "best".
    """
    thresholds = dict.fromkeys(engines, DEFAULT_THRESHOLD)
    if threshold is None:
        return thresholds
    validate_threshold(threshold)
    binary_names = [name for name, engine in engines.items() if engine.task_type.foreground_label is not None]
    if not binary_names:
        raise InputError(
            f"threshold={threshold} is for binary models; a multi-class model takes the most probable class. Remove it."
        )
    for name in binary_names:
        thresholds[name] = resolve_threshold(threshold, engines[name].threshold, name)
    return thresholds


def resolve_threshold(threshold: Threshold, stored_threshold: float | None, model_name: object) -> float:
    """Return `threshold` as a number: for "best", the `stored_threshold` of the model `model_name`."""
    if threshold != "best":
        return float(threshold)
    if stored_threshold is None:
        raise InputError(
            f"threshold=best: the model {model_name} stores no threshold, because it had no validation data. "
            "Give a number, such as threshold=0.5, or train it again with val_fraction=0.1 or a val/ directory."
        )
    return stored_threshold
