"""Scores predictions in threads, so that a GPU does not wait for the metrics."""

from collections import deque
from concurrent.futures import Future
from typing import Any

from numpy.typing import NDArray

from lowlevel_seg.metrics.functional.suite import Measurements
from lowlevel_seg.metrics.scorer import Scorer
from lowlevel_seg.system import create_decoding_pool


class ScoringQueue:
    """Adds each image's measurements to its scorer in submission order, so the scores do not depend on timing."""

    def __init__(self) -> None:
        self._pool = create_decoding_pool()
        self._pending: deque[tuple[Scorer, Future[Measurements]]] = deque()

    def submit(self, scorer: Scorer, prediction: NDArray[Any], mask: NDArray[Any]) -> None:
        """Start measuring one image for `scorer`."""
        self._pending.append((scorer, self._pool.submit(scorer.measure_image, prediction, mask)))

    def wait_for_pending(self, max_pending: int = 0) -> None:
        """Wait until at most `max_pending` images are left."""
        while len(self._pending) > max_pending:
            scorer, future = self._pending.popleft()
            scorer.add_measurements(future.result())

    def close(self) -> None:
        """Wait for all images, and stop the threads."""
        self.wait_for_pending()
        self._pool.shutdown()
