"""Selects the launcher of the training processes: Lightning, `srun` or `torchrun`."""

import os

from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from lowlevel_seg.errors import InputError


def get_cluster_environments(device_count: int, node_count: int) -> list[ClusterEnvironment]:
    """Return the trainer's cluster plugin, or none where Lightning's own detection is right.

    Lightning takes any SLURM allocation for a launch by `srun`, and SLURM_NTASKS for the number of processes.
    """
    if TorchElasticEnvironment.detect() or "SLURM_NTASKS" not in os.environ:
        return []
    task_count = int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))  # Only `srun` sets it.
    if task_count == 1 and node_count == 1:
        return [LightningEnvironment()]
    if task_count != device_count * node_count:
        raise InputError(
            f"SLURM started {task_count} tasks, but trainer.devices={device_count} and trainer.num_nodes={node_count} "
            f"need {device_count * node_count}. Use srun --nodes={node_count} --ntasks-per-node={device_count}, "
            "or change those settings."
        )
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(device_count))  # Lightning rejects a bare --ntasks.
    # Lightning's requeueing saves in mid-epoch, from where resuming is not exact.
    return [SLURMEnvironment(auto_requeue=False)]
