"""Device assignment, failures and termination of the jobs of a local sweep."""

import json
import signal
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
import torch

from lowlevel_seg.sweeps.local import list_visible_gpus, run_locally
from lowlevel_seg.sweeps.process import JobCommand
from tests.support.commands import SYNTHETIC, TINY, get_error_message, read_json, run_command, start_process, wait_until

FAKE_GPUS = ["5", "7"]
SLEEP_SCRIPT = """
import json, os, sys, time
start_time = time.time()
time.sleep(float(sys.argv[1]))
print(json.dumps([os.environ["CUDA_VISIBLE_DEVICES"].split(","), start_time, time.time()]))
"""


class JobTiming(NamedTuple):
    devices: list[str]
    start_time: float
    end_time: float


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def run_sleep_jobs(job_specs, jobs_per_device):
    """Run one job per (seconds, GPU count) on `FAKE_GPUS`, and return their timings."""
    commands = [
        JobCommand(str(index), [sys.executable, "-c", SLEEP_SCRIPT, str(seconds)], Path(f"{index}.log"), gpu_count)
        for index, (seconds, gpu_count) in enumerate(job_specs)
    ]
    exit_codes = []
    run_locally(commands, FAKE_GPUS, jobs_per_device, lambda _, exit_code: exit_codes.append(exit_code))
    assert exit_codes == [0] * len(job_specs)
    return [JobTiming(*json.loads(command.log_path.read_text().splitlines()[-1])) for command in commands]


def test_run_locally_runs_one_job_per_device_at_a_time():
    job_specs = [(2.5, 1), (0.1, 1), (0.3, 1), (0.1, 2), (0.4, 1), (0.1, 1), (0.1, 1)]
    timings = run_sleep_jobs(job_specs, jobs_per_device=1)
    assert [len(set(timing.devices)) for timing in timings] == [gpu_count for _, gpu_count in job_specs]
    for first, second in combinations(timings, 2):
        if set(first.devices) & set(second.devices):
            assert first.end_time <= second.start_time or second.end_time <= first.start_time
    assert [timing.devices for timing in timings[:2]] == [["5"], ["7"]]


def test_run_locally_balances_concurrent_jobs_across_devices():
    timings = run_sleep_jobs([(0.5, 1)] * 5, jobs_per_device=2)
    assert [timing.devices for timing in timings[:4]] == [["5"], ["7"], ["5"], ["7"]]
    assert timings[4].start_time >= min(timing.end_time for timing in timings[:4])


def test_run_locally_assigns_all_gpus_to_job_that_requests_too_many():
    (timing,) = run_sleep_jobs([(0, 3)], jobs_per_device=2)
    assert timing.devices == FAKE_GPUS


def test_list_visible_gpus_preserves_device_identifiers(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, GPU-ab")
    assert list_visible_gpus() == ["3", "GPU-ab"]


def test_sweep_continues_after_failed_job_and_skips_finished_job_on_rerun(capsys):
    arguments = ["-m", *TINY, *SYNTHETIC, "test=false", "parallel=2", "runs=my runs", "tuner.tau=0.5", "r=2"]
    summary, failure, log_path = get_error_message("train", *arguments, "tuner=vpt,evp").splitlines()
    assert "1 of 2" in summary
    assert "tuner=vpt: tuner.tau " in failure
    assert "error: tuner.tau " in Path(log_path.strip()).read_text()
    (result_path,) = Path("my runs").glob("defocus-tiny_mit-evp-*/result.json")
    expected_content = result_path.read_bytes()

    run_command("train", *arguments)
    assert "1 already finished" in capsys.readouterr().out
    assert result_path.read_bytes() == expected_content
    assert len([*Path("my runs/sweeps").glob("*/*.log")]) == 2


@pytest.mark.slow
def test_sweep_continues_after_killed_job_and_terminates_all_processes_on_sigint():
    arguments = ["-m", *TINY, *SYNTHETIC, "epochs=100000", "seed=0,1", "workers=1", "cache_gb=0", "logger=offline"]
    with start_process("train", *arguments, stdout=subprocess.PIPE, text=True) as sweep:
        sweep_process = psutil.Process(sweep.pid)
        wait_until(lambda: any(Path("outputs").glob("*/last.ckpt")), sweep)
        descendants = sweep_process.children(recursive=True)
        sweep_process.children()[0].kill()
        wait_until(lambda: len([*Path("outputs").glob("*/last.ckpt")]) == 2, sweep)
        descendants += sweep_process.children(recursive=True)
        sweep.send_signal(signal.SIGINT)
        stdout, _ = sweep.communicate(timeout=60)
    assert "FAILED (1/2): seed=0" in stdout
    assert sweep.returncode == 128 + signal.SIGINT
    assert len(descendants) >= 4  # Each job and its wandb service.
    _, remaining_processes = psutil.wait_procs(descendants, timeout=1)
    assert all(map(has_exited, remaining_processes))


@pytest.mark.slow
def test_sweep_runs_job_with_two_processes(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    run_command("train", "-m", *TINY, *SYNTHETIC, "trainer.devices=2")
    (result,) = map(read_json, Path("outputs").glob("*/result.json"))
    assert result["processes"] == 2
