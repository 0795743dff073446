"""The interface of a runtime that executes a model."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lowlevel_seg.data.io.images import UInt8Array

if TYPE_CHECKING:
    from lowlevel_seg.task_types import TaskType


class Engine(Protocol):
    """A model of the task named `task`, with inputs of `size` x `size` pixels."""

    @property
    def size(self) -> int: ...

    @property
    def task(self) -> str: ...

    @property
    def task_type(self) -> "TaskType": ...

    @property
    def threshold(self) -> float | None:
        """The threshold that training selected on validation data, if it did."""

    def __call__(self, images: UInt8Array) -> NDArray[Any]:
        """Map images (B, size, size, 3) to probabilities (B, size, size), or (B, classes, size, size)."""


def predict_in_batches(
    engine: Engine, images: Iterable[UInt8Array], batch_size: int, flip: bool
) -> Iterator[NDArray[np.float32]]:
    """Yield each image's probabilities; with `flip`, averaged with those of its horizontal flip."""
    iterator = iter(images)
    while batch_images := list(islice(iterator, batch_size)):
        batch = np.stack(batch_images)
        probabilities = engine(batch)
        if flip:
            probabilities = (probabilities + engine(batch[:, :, ::-1].copy())[..., ::-1]) / 2
        yield from probabilities
