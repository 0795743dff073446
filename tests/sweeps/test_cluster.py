"""Sweeps through Hydra's submitit launchers. The SLURM test needs Debian's slurm-wlm and root, and uses loopback."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.commands import SYNTHETIC, TINY, get_error_message, read_json, run_subprocess

HAS_SLURM = all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "munged"]))
SLURM_CONFIG_TEMPLATE = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={directory}/munge
StateSaveLocation={directory}
SlurmdSpoolDir={directory}
SlurmctldPidFile={directory}/controller.pid
SlurmdPidFile={directory}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


@pytest.fixture
def slurm_cluster(tmp_path_factory, monkeypatch):
    """Run a single-node SLURM cluster for the duration of the test."""
    directory = tmp_path_factory.mktemp("slurm")
    (directory / "slurm.conf").write_text(
        SLURM_CONFIG_TEMPLATE.format(host=socket.gethostname().split(".")[0], directory=directory)
    )
    (directory / "key").write_bytes(os.urandom(128))
    monkeypatch.setenv("SLURM_CONF", str(directory / "slurm.conf"))
    munge_options = [
        f"--seed-file={directory}/seed",
        f"--socket={directory}/munge",
        f"--key-file={directory}/key",
        f"--pid-file={directory}/pid",
    ]
    daemons = []
    try:
        for command in (
            ["munged", "-F", "--force", *munge_options],
            ["slurmctld", "-D"],
            ["slurmd", "-D"],
        ):
            daemons.append(subprocess.Popen(command))
            time.sleep(2)
        assert "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout
        yield
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


def test_submitit_local_launcher_runs_every_job():
    message = get_error_message("train", "-m", *TINY, *SYNTHETIC, "r=0,2", "hydra/launcher=submitit_local", "runs=runs")
    summary, failure, _ = message.splitlines()
    assert "1 of 2" in summary
    assert "r=0: r=0: " in failure  # The job's label, then its error.
    assert len([*Path("runs").glob("*/result.json")]) == 1
    assert os.listdir() == ["runs"]


@pytest.mark.slow
@pytest.mark.skipif(not HAS_SLURM, reason="SLURM is not installed")
@pytest.mark.skipif(os.geteuid() != 0, reason="slurmd needs root")
@pytest.mark.usefixtures("slurm_cluster")
def test_submitit_slurm_launcher_runs_jobs_with_two_processes():
    launcher = ["hydra/launcher=submitit_slurm", "hydra.launcher.tasks_per_node=2", "trainer.devices=2"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    process = run_subprocess("train", "-m", *TINY, *SYNTHETIC, "sweep=table9", "r=2,4,64", *launcher, env=environment)
    assert "1 of 3 jobs failed" in process.stderr, process.stderr  # r=64 exceeds the tiny backbone's width.
    assert process.returncode == 1
    results = list(map(read_json, Path("outputs").glob("*/result.json")))
    assert [result["processes"] for result in results] == [2, 2]
    assert results[0]["parameters"] != results[1]["parameters"]
