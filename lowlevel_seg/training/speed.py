"""Resolves `speed` into the settings that it stands for, on the device that will train."""

from lowlevel_seg.acceleration.devices import detect_device_type
from lowlevel_seg.acceleration.precision import supports_bf16
from lowlevel_seg.config.schema import DeviceConfig, TrainConfig
from lowlevel_seg.task_types import create_task_type

_FUSED_OPTIMIZERS = ("torch.optim.Adam", "torch.optim.AdamW", "torch.optim.SGD")


def get_device_type(trainer: DeviceConfig) -> str:
    """Return "cuda", "mps" or "cpu", as Lightning will choose. Raise `InputError` for a GPU that torch cannot use."""
    if trainer.accelerator in ("cpu", "mps"):
        return trainer.accelerator
    return detect_device_type("trainer.accelerator=cpu")


def list_speed_variants(config: TrainConfig) -> list[TrainConfig]:
    """Return the resolved configs that `config` stands for on any device, starting with the one for this device.

    Each has its own run hash. A run that was started on another kind of device continues under its own variant.
    """
    device_type = get_device_type(config.trainer)  # At either speed, so that an unusable GPU shows before any work.
    if config.speed == "exact":
        return [_resolve_exact(config)]
    precisions = ["bf16-mixed", "32-true"] if supports_bf16(device_type) else ["32-true", "bf16-mixed"]
    return [_resolve_fast(config, precision) for precision in precisions]


def _resolve_exact(config: TrainConfig) -> TrainConfig:
    trainer = config.trainer.model_copy(update={"precision": config.trainer.precision or "32-true"})
    return config.model_copy(update={"trainer": trainer, "compile": bool(config.compile)})


def _resolve_fast(config: TrainConfig, precision: str) -> TrainConfig:
    trainer = config.trainer.model_copy(update={"precision": config.trainer.precision or precision})
    optimizer = {key: value for key, value in config.optimizer.items() if (key, value) != ("fused", None)}
    # Lightning cannot clip the gradients of a fused optimizer, which in turn excludes `foreach`.
    if optimizer.get("_target_") in _FUSED_OPTIMIZERS and not (trainer.gradient_clip_val or optimizer.get("foreach")):
        optimizer = {"fused": True} | optimizer
    use_cuda_graph = config.compile
    if use_cuda_graph is None:
        use_cuda_graph = create_task_type(config.task.classes).supports_cuda_graph
    return config.model_copy(update={"trainer": trainer, "optimizer": optimizer, "compile": use_cuda_graph})
