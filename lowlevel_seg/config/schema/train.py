"""The config of `train` and of sweeps, and the fields that the run hash excludes."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from lowlevel_seg.config.schema.base import (
    BaseConfig,
    Fraction,
    ModelLocation,
    Names,
    Seed,
    UnitInterval,
    UserPath,
    validate_overrides_absent,
)
from lowlevel_seg.config.schema.data import DataSelectionConfig
from lowlevel_seg.errors import InputError

_MIN_CROP_SIZE = 32
_LIBRARY_PREFIXES = ("lowlevel_seg.", "lightning.", "timm.", "torch.")
_FREEZE_OVERRIDES = ("tuner=full", "tuner=decoder")  # They add no layers, so they are compatible with `init`.


class BackboneConfig(BaseConfig):
    """A backbone's class, timm architecture and source of weights."""

    target: str = Field(alias="_target_")
    architecture: str
    hub: str | None
    weights: str | None = None
    options: dict[str, Any] | None = None
    taps: list[NonNegativeInt] | None = None
    licence: str | None = None


class DeviceConfig(BaseConfig):
    """The arguments of Lightning's Trainer that `train` and `evaluate` have in common."""

    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"]
    devices: PositiveInt | list[NonNegativeInt]
    num_nodes: PositiveInt
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] | None  # None: determined by `speed`, or else fp32.
    enable_progress_bar: bool

    @property
    def device_count(self) -> int:
        """The number of devices per node."""
        return self.devices if isinstance(self.devices, int) else len(self.devices)


class TrainerConfig(DeviceConfig):
    """The arguments of Lightning's Trainer for `train`."""

    accumulate_grad_batches: PositiveInt
    gradient_clip_val: PositiveFloat | None
    limit_train_batches: PositiveInt | None
    # Added with `+trainer.KEY`. None leaves Lightning's default.
    benchmark: bool | None = None
    check_val_every_n_epoch: PositiveInt | None = None
    detect_anomaly: bool | None = None
    deterministic: bool | Literal["warn"] | None = None
    fast_dev_run: NonNegativeInt | None = None  # a batch count; true is 1
    gradient_clip_algorithm: Literal["norm", "value"] | None = None
    log_every_n_steps: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    max_time: Annotated[str, Field(pattern=r"^\d+:\d+:\d+:\d+$")] | None = None  # DD:HH:MM:SS
    min_epochs: PositiveInt | None = None
    profiler: Literal["simple", "advanced", "pytorch"] | None = None
    strategy: str | None = None


class U2PLConfig(BaseConfig):
    """The hyperparameters of U2PL semi-supervised training."""

    warm_up: Fraction
    teacher_decay: Fraction
    cutmix: UnitInterval
    unreliable: Annotated[float, Field(ge=0, le=0.5)]
    contrast_weight: NonNegativeFloat
    width: Annotated[int, Field(gt=0, le=2048)]
    anchors: Annotated[int, Field(gt=0, le=4096)]
    negatives: Annotated[int, Field(gt=0, le=1024)]
    queue: Annotated[int, Field(gt=0, le=1_000_000)]
    temperature: PositiveFloat


class TrainConfig(DataSelectionConfig):
    """The config of `train`."""

    label: str
    name: Annotated[str, BeforeValidator(str), Field(max_length=100)] | None = None  # of the experiment, in reports
    overrides: list[str] = Field(default=[], exclude=True)
    init: ModelLocation | None = None
    r: PositiveInt | None
    backbone: BackboneConfig
    tuner: dict[str, Any]
    decoder: dict[str, Any]
    loss: str
    semi: U2PLConfig | None = None
    lr: PositiveFloat
    backbone_lr: PositiveFloat | None = None
    epochs: PositiveInt
    batch_size: PositiveInt
    flip: bool
    crop: Annotated[float, Field(gt=0, le=1)] = 1.0
    jitter: Fraction = 0.0
    optimizer: dict[str, Any]
    scheduler: dict[str, Any]
    seed: Seed
    run_dir: UserPath | None
    runs: UserPath
    logger: Literal["offline", "online", "tensorboard", "none"] = "none"
    group: str | None = None
    activation_checkpointing: bool = False
    speed: Literal["exact", "fast"] = "exact"
    compile: bool | None = False  # None: determined by `speed`.
    data_on_device: bool | None = False  # None: true on CUDA if the data fits in memory.
    workers: NonNegativeInt | None
    cache_gb: NonNegativeFloat
    trainer: TrainerConfig
    callbacks: dict[str, dict[str, Any]] = Field(default={})
    plugins: Names = Field(default=[])  # The modules whose classes the `init` model may name.
    component_digests: dict[str, str] = Field(default={})  # of the code of each outside component; set by `train`

    @property
    def external_targets(self) -> list[str]:
        """The dotted names of the user's own classes and functions that this config selects."""
        groups = (self.tuner, self.decoder, self.optimizer, self.scheduler, *self.callbacks.values())
        names = [self.backbone.target, self.loss, *(str(group.get("_target_")) for group in groups)]
        return [name for name in names if "." in name and not name.startswith(_LIBRARY_PREFIXES)]

    @property
    def trusted_modules(self) -> list[str]:
        """The modules that this config names, and so allows a run to import."""
        targets = [target for target in (*self.external_targets, self.loss) if "." in target]
        return sorted({*self.plugins, *(target.rpartition(".")[0] for target in targets)})

    @property
    def has_freeze_override(self) -> bool:
        """Whether an override explicitly trains or freezes the backbone."""
        return any(override in _FREEZE_OVERRIDES for override in self.overrides)

    @model_validator(mode="after")
    def _validate_init_overrides(self) -> Self:
        if self.init:
            overrides = [override for override in self.overrides if override not in _FREEZE_OVERRIDES]
            validate_overrides_absent(overrides, ("backbone", "tuner", "decoder", "r"), "init defines the architecture")
        return self

    @model_validator(mode="after")
    def _validate_reduction_factor(self) -> Self:
        is_external_tuner = self.tuner.get("_target_") in self.external_targets
        if self.r == self.tuner.get("r") or (self.r is None and is_external_tuner):
            return self
        if "r" in self.tuner:
            raise InputError(f"tuner.r={self.tuner['r']} differs from r={self.r}. Set r itself and remove tuner.r.")
        raise InputError(
            f"r={self.r} is the reduction factor of tuner=evp and evpv2, and this tuner has none. Remove it."
        )

    @model_validator(mode="after")
    def _validate_crop_size(self) -> Self:
        if self.crop < 1 and self.crop * self.size < _MIN_CROP_SIZE:
            raise InputError(
                f"crop={self.crop} of size={self.size} is under {_MIN_CROP_SIZE} px. Increase crop or size."
            )
        return self

    @model_validator(mode="after")
    def _validate_acceleration(self) -> Self:
        if self.task.is_multiclass and (self.compile or self.data_on_device):
            raise InputError(
                f"compile=true and data_on_device=true are for the binary tasks, not task={self.task.name}. "
                "Remove them."
            )
        return self

    @model_validator(mode="after")
    def _validate_gradient_clipping(self) -> Self:
        if self.optimizer.get("fused") and self.trainer.gradient_clip_val:
            raise InputError(
                "Lightning cannot apply trainer.gradient_clip_val to a fused optimizer. Add optimizer.fused=false."
            )
        return self

    @model_validator(mode="after")
    def _validate_cutmix_batch_size(self) -> Self:
        if self.semi and self.semi.cutmix and self.batch_size == 1:
            raise InputError("CutMix needs two unlabelled images, but batch_size=1. Increase it, or set semi.cutmix=0.")
        return self

    @model_validator(mode="after")
    def _validate_semi_supervised_task(self) -> Self:
        if self.semi and not self.task.is_multiclass:
            raise InputError(
                "semi=u2pl is for task=multiclass and task=rain. For two classes, set task.classes.names=[a,b]."
            )
        return self

    @model_validator(mode="after")
    def _validate_decoder_classes(self) -> Self:
        class_count = len(self.task.class_names)
        if self.decoder.get("classes", class_count) != class_count:
            raise InputError(
                f"decoder.classes={self.decoder['classes']} differs from the task's {class_count} class names. "
                "Set task.classes.names and remove decoder.classes."
            )
        return self

    @model_validator(mode="after")
    def _validate_learning_rate(self) -> Self:
        optimizer_lr = self.optimizer.get("lr")
        if optimizer_lr != self.lr:
            raise InputError(f"optimizer.lr={optimizer_lr} differs from lr={self.lr}. Set lr and remove optimizer.lr.")
        return self

    @model_validator(mode="after")
    def _validate_run_directory(self) -> Self:
        if self.run_dir and self.runs != Path("outputs"):
            raise InputError(
                f"run_dir={self.run_dir} is the run's full path, so runs would be ignored. Remove one of the two."
            )
        return self


#: Paths, performance options and logging. The run hash covers the files' contents and the weights' fingerprint instead.
HASH_EXCLUDED_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("label", "name", "run_dir", "runs", "data_root", "negatives", "unlabelled", "init"), True),
    "plugins": True,
    **dict.fromkeys(("workers", "cache_gb", "logger", "group", "activation_checkpointing", "data_on_device"), True),
    "speed": True,  # The values that it resolves to are hashed instead.
    "backbone": {"weights", "hub", "licence"},
    "trainer": {"accelerator", "enable_progress_bar"},
}


class SweepConfig(BaseConfig):
    """The keys of `train -m` that configure the sweep rather than its jobs."""

    sweep: Names
    dry_run: bool
    parallel: Annotated[int, Field(gt=0, le=1024)]
    runs: UserPath
