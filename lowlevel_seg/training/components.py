"""The classes and functions from outside the package that a run uses: their digests, and its callbacks."""

from collections.abc import Sequence

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning import Callback
from lightning.pytorch.callbacks import ModelCheckpoint

from lowlevel_seg.code_digests import hash_code
from lowlevel_seg.config.overrides import CUSTOM_PRESET
from lowlevel_seg.config.schema import TrainConfig
from lowlevel_seg.errors import InputError
from lowlevel_seg.plugins import import_target


def record_components(config: TrainConfig, callbacks: Sequence[Callback]) -> TrainConfig:
    """Return `config` with a digest of each outside component, for the run hash, and with their names in its label."""
    digests = {target: hash_code(import_target(target)) for target in config.external_targets}
    for index, callback in enumerate(callbacks):
        digests[f"callbacks.{index}.{type(callback).__name__}"] = hash_code(callback)
    label = config.label
    for target in (config.tuner.get("_target_", ""), config.backbone.target):
        class_name = target.rpartition(".")[2]
        if target in digests and CUSTOM_PRESET in label:
            label = class_name.join(label.rsplit(CUSTOM_PRESET, 1))
    return config.model_copy(update={"component_digests": digests, "label": label})


def build_callbacks(config: TrainConfig, extra_callbacks: Sequence[Callback]) -> list[Callback]:
    """Instantiate the config's callbacks, followed by `extra_callbacks`."""
    callbacks = []
    for name, callback_config in config.callbacks.items():
        try:
            callbacks.append(instantiate(callback_config, _convert_="all"))
        except InstantiationException as error:
            raise InputError(f"callbacks.{name} is invalid: {error.__cause__ or error}") from error
    callbacks += extra_callbacks
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise InputError(f"callbacks holds a {type(callback).__name__}, expected a lightning.Callback instance.")
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:
            raise InputError("callbacks holds a ModelCheckpoint with no dirpath. Give it one; last.ckpt needs none.")
    return callbacks
