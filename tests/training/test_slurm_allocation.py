"""`train` inside a SLURM allocation, simulated by the variables that `sbatch` and `srun` set."""

import os

import pytest

from lowlevel_seg import InputError
from lowlevel_seg.config.schema import DeviceConfig
from lowlevel_seg.training import factory
from tests.support.commands import SYNTHETIC, TINY, read_json, run_subprocess

BATCH_SCRIPT_VARIABLES = {
    "SLURM_JOB_ID": "7",
    "SLURM_JOB_NAME": "job.sh",
    "SLURM_NNODES": "1",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
    "SLURM_NODEID": "0",
    "GLOO_SOCKET_IFNAME": "lo",
}


def run_training_in_allocation(*arguments, **variables):
    environment = os.environ | BATCH_SCRIPT_VARIABLES | variables
    return run_subprocess("train", *TINY, *SYNTHETIC, *arguments, "run_dir=run", env=environment)


@pytest.mark.slow
def test_train_uses_two_devices_in_single_task_allocation():
    process = run_training_in_allocation("trainer.devices=2", SLURM_NTASKS="1")
    assert process.returncode == 0, process.stderr
    assert read_json("run/result.json")["processes"] == 2


@pytest.mark.slow
def test_train_uses_one_process_in_four_task_allocation_without_srun():
    process = run_training_in_allocation(SLURM_NTASKS="4")
    assert process.returncode == 0, process.stderr
    assert read_json("run/result.json")["processes"] == 1


def build_trainer(monkeypatch, device_count, **variables):
    monkeypatch.setattr(os, "environ", os.environ | BATCH_SCRIPT_VARIABLES | variables)
    options = {"accelerator": "cpu", "num_nodes": 1, "precision": "32-true", "enable_progress_bar": False}
    return factory.build_trainer(DeviceConfig(devices=device_count, **options))


@pytest.mark.parametrize(
    ("device_count", "variables", "is_started_by_srun"),
    [
        (2, {"SLURM_NTASKS": "1"}, False),
        (2, {"SLURM_NTASKS": "1", "SLURM_STEP_NUM_TASKS": "1"}, False),
        (1, {"SLURM_NTASKS": "4"}, False),
        (4, {"SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "4"}, True),
    ],
)
def test_trainer_world_size_equals_device_count(device_count, variables, is_started_by_srun, monkeypatch):
    trainer = build_trainer(monkeypatch, device_count, **variables)
    assert trainer.world_size == device_count
    assert trainer._accelerator_connector.cluster_environment.creates_processes_externally == is_started_by_srun


def test_build_trainer_rejects_mismatched_srun_task_count(monkeypatch):
    with pytest.raises(InputError, match=r"4 tasks.*trainer\.devices=1"):
        build_trainer(monkeypatch, 1, SLURM_NTASKS="4", SLURM_STEP_NUM_TASKS="4")
