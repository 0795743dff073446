"""Deterministic subsampling."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def select_evenly_spaced(items: Sequence[T], max_count: int) -> list[T]:
    """Select up to `max_count` items by index alone, so that the selection does not depend on any result."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in indices]
