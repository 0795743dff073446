"""The configs of tasks and data sources."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lowlevel_seg.config.schema.base import BaseConfig, BitDepth, Fraction, Names, Seed, Size, UserPath
from lowlevel_seg.errors import InputError

Subject = Literal["camouflage", "shadow", "defocus", "forgery", "object", "street", "scene"]
_MULTICLASS_SUBJECTS = ("street", "scene")
#: Whether masks were drawn on the EXIF-oriented image, or on its stored pixels.
MaskOrientation = Literal["oriented", "stored"]
UInt8 = Annotated[int, Field(ge=0, le=255)]


def _normalize_class_names(names: object) -> object:
    """Expand a class count to generated names, and convert numeric names to strings. None gives no names."""
    if names is None:
        return []
    if isinstance(names, int):
        return [f"class_{class_id}" for class_id in range(min(names, 256))]
    return list(map(str, names)) if isinstance(names, list) else names


def _validate_class_count(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) == 1:
        raise ValueError("it should have at least 2 classes, such as [background,NAME]")
    return names


def _normalize_labels(labels: object) -> object:
    """Wrap a single label in a list, and convert numeric labels to strings."""
    return [str(label) for label in (labels if isinstance(labels, list) else [labels])]


def _name_test_sets(value: object) -> object:
    """Convert `PATH`, `NAME:PATH` or a list of those to paths by name. An unnamed path is named by its stem."""
    if isinstance(value, dict):
        return {str(name): path for name, path in value.items()}
    paths = {}
    for entry in [] if value is None else map(str, value if isinstance(value, list) else [value]):
        name, separator, path = entry.partition(":")
        if not separator or os.path.splitdrive(entry)[0] or os.path.exists(entry):
            absolute_path = Path(os.path.abspath(entry))
            name = absolute_path.name if os.path.isdir(entry) else absolute_path.stem
            path = entry
        if name in paths:
            raise ValueError(f"two test sets are called {name}; name them as [NAME:PATH,NAME:PATH]")
        paths[name] = path
    return paths


class ClassConfig(BaseConfig):
    """The classes of a multi-class task, in the order of their ids. With no names, they come from the dataset."""

    names: Annotated[
        tuple[str, ...],
        BeforeValidator(_normalize_class_names),
        Field(max_length=255),
        AfterValidator(_validate_class_count),
    ]
    colours: tuple[tuple[UInt8, UInt8, UInt8], ...] | None
    ignore: int | None

    @model_validator(mode="after")
    def _validate_unique_entries(self) -> Self:
        class_count = len(self.names)
        for key, values in (("names", self.names), ("colours", self.colours)):
            if class_count and values is not None and not len(set(values)) == len(values) == class_count:
                raise InputError(
                    f"task.classes.{key} has {len(values)} entries, of which {len(set(values))} are distinct. "
                    f"Give {class_count} distinct entries, one per class."
                )
        return self

    @model_validator(mode="after")
    def _validate_ignore_id(self) -> Self:
        if self.ignore is not None and 0 <= self.ignore < len(self.names):
            raise InputError(
                f"task.classes.ignore={self.ignore} is the id of {self.names[self.ignore]}. "
                f"Give an id outside 0 to {len(self.names) - 1}, or null."
            )
        return self


class TaskConfig(BaseConfig):
    """A segmentation task: its default datasets, metrics and input size."""

    name: str
    subject: Subject
    size: Size
    metrics: Annotated[Names, Field(min_length=1)]
    stretch: bool
    train_sets: Names
    test_sets: Names
    classes: ClassConfig | None = None  # None for a binary task.
    # Only interpolations in conf/ read these.
    paper: dict[str, Any] = Field(default={}, exclude=True)
    strong: dict[str, Any] = Field(default={}, exclude=True)
    foreground_share: float | None = Field(default=None, exclude=True)

    @model_validator(mode="after")
    def _validate_classes(self) -> Self:
        if self.subject in _MULTICLASS_SUBJECTS and not self.is_multiclass:
            raise InputError(f"task={self.name} requires task.classes. Set task.classes.names.")
        if self.subject not in _MULTICLASS_SUBJECTS and self.is_multiclass:
            raise InputError(f"task.classes is for task=multiclass and task=rain, not task={self.name}. Remove it.")
        return self

    @property
    def is_multiclass(self) -> bool:
        """Whether each pixel has one of `classes`, rather than being foreground or background."""
        return self.classes is not None

    @property
    def class_names(self) -> tuple[str, ...]:
        """The class names in the order of their ids. Empty for a binary task."""
        return () if self.classes is None else self.classes.names


class BaseDataConfig(BaseConfig):
    """The keys of every kind of data.

    Attributes:
        foreground: The labels of an export that a binary task takes as the foreground. None: its only label.
        extra_tests: The user's own test sets by name. These local paths are in neither the run hash, which covers the
            files instead, nor the model file.
    """

    foreground: Annotated[list[str], BeforeValidator(_normalize_labels), Field(min_length=1)] | None = None
    extra_tests: Annotated[dict[str, UserPath], BeforeValidator(_name_test_sets)] = Field(default={}, exclude=True)

    def validate_foreground(self, task: TaskConfig) -> None:
        """Raise `InputError` if `foreground` is set for a multi-class task."""
        if self.foreground and task.is_multiclass:
            raise InputError(
                f"data.foreground is for the binary tasks, not task={task.name}. Remove it; "
                "task.classes.names selects the classes to train."
            )


class CatalogDataConfig(BaseDataConfig):
    """Published datasets, by their names in the catalog. None selects those of the task."""

    kind: Literal["datasets"] = "datasets"
    train: Names | None = None
    test: Names | None = None
    presets: dict[str, Any] = Field(default={}, exclude=True)  # Only interpolations in conf/ read it.


class DirectoryDataConfig(BaseDataConfig):
    """A directory of images and masks, or a labeling tool's export."""

    kind: Literal["folder"]
    invert_masks: bool | None
    test_fraction: Fraction | None
    mask_orientation: MaskOrientation | None = None
    skips_root: bool = Field(default=False, exclude=True)  # `evaluate` sets it to score only `extra_tests`.


class SyntheticDataConfig(BaseDataConfig):
    """Generated scenes."""

    kind: Literal["synthetic"]
    train_scenes: Annotated[int, Field(gt=0, le=1_000_000)]
    test_scenes: Annotated[int, Field(gt=0, le=1_000_000)]


class AsTrainedDataConfig(BaseDataConfig):
    """The kind of data that the model file records."""

    kind: Literal["as_trained"]
    test: Names | None


DataConfig = Annotated[CatalogDataConfig | DirectoryDataConfig | SyntheticDataConfig, Field(discriminator="kind")]


class DataRootConfig(BaseConfig):
    """The keys of every subcommand that reads datasets."""

    data_root: UserPath | None
    bit_depth: BitDepth | None = None

    @property
    def root(self) -> Path:
        """`data_root`, or else $LOWLEVEL_SEG_DATA, or else ./data."""
        return self.data_root or Path(os.environ.get("LOWLEVEL_SEG_DATA") or "data").expanduser()


class DataSelectionConfig(DataRootConfig):
    """The keys that determine the samples and their splits, common to `train` and `check`."""

    task: TaskConfig
    data: DataConfig
    size: Size
    negatives: UserPath | None
    unlabelled: UserPath | None = None
    labelled_fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    val_fraction: Fraction
    split_seed: Seed
    test: bool

    @model_validator(mode="after")
    def _validate_data_root(self) -> Self:
        if self.data_root and isinstance(self.data, SyntheticDataConfig):
            raise InputError("data=synthetic reads no files, so data_root would be ignored. Remove one of the two.")
        return self

    @model_validator(mode="after")
    def _validate_foreground(self) -> Self:
        self.data.validate_foreground(self.task)
        return self

    @model_validator(mode="after")
    def _validate_binary_data_keys(self) -> Self:
        inverts_masks = isinstance(self.data, DirectoryDataConfig) and self.data.invert_masks
        if self.task.is_multiclass and (self.negatives or inverts_masks):
            raise InputError(
                f"negatives and data.invert_masks are for the binary tasks, not task={self.task.name}. Remove them."
            )
        return self

    @model_validator(mode="after")
    def _validate_multiclass_data_keys(self) -> Self:
        if not self.task.is_multiclass and (self.unlabelled or self.labelled_fraction < 1):
            raise InputError(
                f"unlabelled, labelled_fraction and data=camvid are for multi-class tasks, not task={self.task.name}. "
                "Remove them."
            )
        return self
