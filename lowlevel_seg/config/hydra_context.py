"""Composes configs with Hydra's compose API, independently of any Hydra application that is running."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf

from lowlevel_seg.config.overrides import quote_string
from lowlevel_seg.config.presets import CONFIG_DIRECTORY

HYDRA_VERSION_BASE = "1.3"

_HYDRA_LOCK = threading.RLock()  # Hydra's state is process-wide.


@contextmanager
def open_hydra_config(
    config_name: str, overrides: Sequence[str], config_directory: str | os.PathLike[str] | None = None
) -> Iterator[DictConfig]:
    """Yield `conf/CONFIG_NAME.yaml` composed with `overrides`. Its `${hydra:...}` values resolve only until exit."""
    if config_directory is not None:
        # Hydra searches this after `conf/`, as it does --config-dir.
        search_path = quote_string(f"file://{os.path.abspath(config_directory)}")
        overrides = [f"hydra.searchpath=[{search_path}]", *overrides]
    with _HYDRA_LOCK, _isolate_hydra_state():
        hydra.initialize_config_dir(str(CONFIG_DIRECTORY), config_name, version_base=HYDRA_VERSION_BASE)
        config = hydra.compose(config_name, list(overrides), return_hydra_config=True)
        HydraConfig.instance().set_config(config)
        yield OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


@contextmanager
def _isolate_hydra_state() -> Iterator[None]:
    """Uninitialize Hydra, and on exit restore each singleton that initializing and composing modify."""
    previous_hydra = GlobalHydra.instance().hydra
    previous_config = HydraConfig.instance().cfg
    previous_version_base = VersionBase.instance().version_base
    previous_job_name = JobRuntime().get("name")
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = previous_hydra
        HydraConfig.instance().cfg = previous_config
        VersionBase.instance().version_base = previous_version_base
        JobRuntime().set("name", previous_job_name)


def list_dotted_keys(config: DictConfig) -> list[str]:
    """List the key of every node in `config` as an override spells it, without resolving interpolations."""
    return list(_iterate_dotted_keys(OmegaConf.to_container(config, resolve=False), prefix=""))


def _iterate_dotted_keys(node: object, prefix: str) -> Iterator[str]:
    if isinstance(node, dict):
        for key, child in node.items():
            yield f"{prefix}{key}"
            yield from _iterate_dotted_keys(child, f"{prefix}{key}.")
