"""Submits the jobs of a sweep to a Hydra launcher, such as submitit's launcher for SLURM."""

import logging
from collections.abc import Sequence
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext

from lowlevel_seg.config.application import recompose_application_config
from lowlevel_seg.errors import InputError
from lowlevel_seg.sweeps.process import ExitCallback, JobCommand

logger = logging.getLogger(__name__)

_MAX_ERROR_LENGTH = 500


def get_launcher_name() -> str | None:
    """Return the running application's `hydra/launcher` option, or None if jobs run on this machine."""
    name = HydraConfig.get().runtime.choices["hydra/launcher"]
    return None if name == "basic" else name


def run_on_cluster(commands: Sequence[JobCommand], on_job_exit: ExitCallback) -> None:
    """Submit one launcher job per command, and wait for all of them.

    Each launcher job runs its command as a subprocess, so that it can also report a command that was killed.
    """
    # HydraContext is annotated with a private class, but only needs the hooks of the public no-op Callback.
    callbacks: Any = Callback()
    launcher = Plugins.instance().instantiate_launcher(
        HydraContext(GlobalHydra.instance().config_loader(), callbacks),
        lambda job_config: commands[job_config.command_index].start_process().wait(),
        recompose_application_config(),
    )
    sweep_overrides = HydraConfig.get().overrides.task
    job_overrides = [[*sweep_overrides, f"+command_index={index}"] for index in range(len(commands))]
    logger.info("Submitting with %s.", get_launcher_name())
    try:
        results = launcher.launch(job_overrides, initial_job_idx=0)
    except RuntimeError as error:  # submitit raises it for a job that was rejected, canceled or timed out.
        reason = str(error).strip()[:_MAX_ERROR_LENGTH]
        raise InputError(
            f"{get_launcher_name()} returned no result for a job, and others may still be running: {reason}"
        ) from error
    for command, result in zip(commands, results, strict=True):
        on_job_exit(command, result.return_value)
