"""The CPU cores available to this process, and thread pools sized for them."""

import os
from concurrent.futures import ThreadPoolExecutor

_MAX_DECODING_THREADS = 16  # Each thread holds a full-size image in memory.


def count_usable_cores() -> int:
    """Return the size of this process's CPU affinity mask, which a scheduler may restrict."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def create_decoding_pool() -> ThreadPoolExecutor:
    """Create a thread pool for decoding images."""
    return ThreadPoolExecutor(min(count_usable_cores(), _MAX_DECODING_THREADS))
