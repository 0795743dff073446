"""Times candidates alternately, each in a new process, and measures their peak memory. This needs Linux."""

import re
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context, set_start_method
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from lowlevel_seg.console import print_table


class SelfTimedLoop(NamedTuple):
    """A workload with its own loop.

    `run` takes the iteration count, and a callback to call before the first iteration and after each.
    """

    run: Callable[[int, Callable[[], None]], object]


#: Does the untimed setup, and returns the workload to time.
BenchmarkSetup = Callable[[], Callable[[], object] | SelfTimedLoop]


def run_benchmark(
    title: str, candidates: Mapping[str, BenchmarkSetup], rounds: int = 3, repeats: int = 3, warm_ups: int = 1
) -> None:
    """Print each candidate's median time, speedup and peak memory.

    Memory is the peak above that of the setup; for a command, the peak of its largest process; on a GPU, the peak
    reserved device memory.

    Args:
        title: The table's title.
        candidates: Picklable setup functions by name. The first is the baseline.
        rounds: The number of processes per candidate.
        repeats: The number of timed iterations per process.
        warm_ups: The number of iterations before those.
    """
    durations: dict[str, list[float]] = {name: [] for name in candidates}
    peak_bytes = dict.fromkeys(candidates, 0)
    warm_up_seconds = {}
    for _ in range(rounds):
        for name, setup in candidates.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                future = executor.submit(_measure_candidate, setup, warm_ups + repeats)
                round_durations, round_peak_bytes = future.result()
            durations[name] += round_durations[warm_ups:]
            peak_bytes[name] = max(peak_bytes[name], round_peak_bytes)
            warm_up_seconds[name] = sum(round_durations[:warm_ups])

    baseline_median = statistics.median(next(iter(durations.values())))
    rows = []
    for name, seconds in durations.items():
        median = statistics.median(seconds)
        rows.append(
            [
                name,
                f"{median:.3f}",
                f"{min(seconds):.3f} to {max(seconds):.3f}",
                f"{baseline_median / median:.2f}x",
                f"{peak_bytes[name] / 1e9:.2f}",
                f"{warm_up_seconds[name]:.1f}",
            ]
        )
    print_table(title, ["", "median (s)", "range", "speedup", "peak (GB)", f"{warm_ups} warm-ups (s)"], rows)
    sys.stdout.flush()


def make_python_command(*arguments: object) -> Callable[[], subprocess.CompletedProcess[bytes]]:
    """Return a workload that runs Python with `arguments` in a subprocess."""
    return partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _measure_candidate(setup: BenchmarkSetup, iteration_count: int) -> tuple[list[float], int]:
    """Return each iteration's duration in seconds, and the peak memory in bytes."""
    # Restore the platform's start method, which DataLoader workers use outside this harness.
    set_start_method(None, force=True)
    workload = setup()
    timestamps = []
    setup_bytes = 0

    def record_timestamp() -> None:
        nonlocal setup_bytes
        if not timestamps:
            Path("/proc/self/clear_refs").write_text("5")  # Reset VmHWM, to exclude the setup's peak.
            setup_bytes = _read_memory_bytes("VmRSS")
        if cuda := _get_initialized_cuda():
            cuda.synchronize()
        timestamps.append(time.perf_counter())

    if isinstance(workload, SelfTimedLoop):
        workload.run(iteration_count, record_timestamp)
    else:
        record_timestamp()
        for _ in range(iteration_count):
            workload()
            record_timestamp()

    if cuda := _get_initialized_cuda():
        peak_bytes = cuda.max_memory_reserved()
    elif getattr(workload, "func", None) is subprocess.run:
        peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    else:
        peak_bytes = _read_memory_bytes("VmHWM") - setup_bytes
    return [end - start for start, end in pairwise(timestamps)], peak_bytes


def _read_memory_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _get_initialized_cuda() -> ModuleType | None:
    """Return `torch.cuda` if the candidate has initialized it, without importing torch."""
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None
