"""Selects an export's labels for a task, by name: as the foreground, or as its classes."""

import logging
from collections.abc import Sequence
from pathlib import Path

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.annotations.base import BACKGROUND, VOID, Export, LabelMapping, normalize_label
from lowlevel_seg.errors import InputError, format_truncated_list

logger = logging.getLogger(__name__)

_MAX_LISTED_LABELS = 40


def complete_classes(classes: ClassConfig, export: Export, root: Path) -> ClassConfig:
    """Return `classes` with the names and colors that it leaves unset taken from `export`."""
    names = classes.names or tuple(label for label in export.labels if label != VOID)
    if not 2 <= len(names) <= IGNORE_INDEX:
        raise InputError(
            f"{root} has {len(names)} labels with the background, expected 2 to {IGNORE_INDEX}. "
            "Select some with task.classes.names=[background,NAME,...], or annotate the images."
        )
    export_colors = tuple(filter(None, (export.labels.get(normalize_label(name)) for name in names)))
    has_distinct_colors = len(set(export_colors)) == len(names)
    colours = classes.colours or (export_colors if has_distinct_colors else None)
    return ClassConfig(names=names, colours=colours, ignore=classes.ignore)


def map_classes(export: Export, class_names: Sequence[str], root: Path, require_all: bool) -> LabelMapping:
    """Map each label to the class of its name, and the others to the background class, or to void without one."""
    ids = {normalize_label(name): class_id for class_id, name in enumerate(class_names)}
    key = "task.classes.names" if require_all else "The model's classes"
    remedy = "Choose among them, or set task.classes.names=null for all." if require_all else "Rename the labels."
    _validate_names(list(ids), export, root, require_all, key, remedy)
    other_labels = [label for label in export.labels if label not in ids and label != VOID]
    if other_labels:
        outcome = "count as background" if BACKGROUND in ids else f"are ignored, since no class is called {BACKGROUND}"
        logger.warning("%s: these labels are not classes, and %s: %s", root, outcome, _format_labels(other_labels))
    return LabelMapping(ids, ids.get(BACKGROUND, IGNORE_INDEX))


def map_foreground(export: Export, foreground: Sequence[str] | None, root: Path, require_all: bool) -> LabelMapping:
    """Map the labels in `foreground`, or else the export's only label, to 1 and the others to 0."""
    if foreground:
        labels = list(map(normalize_label, foreground))
        if BACKGROUND in labels:
            raise InputError(f"data.foreground has {BACKGROUND}. List the others, and set data.invert_masks=true.")
        _validate_names(labels, export, root, require_all, "data.foreground", "Set data.foreground to some of them.")
    else:
        labels = _list_object_labels(export)
        labels = [label for label in labels if label in export.used_labels] or labels
        if len(labels) > 1:
            raise InputError(
                f"{root} has several labels: {_format_labels(labels)}. Choose the foreground with "
                "data.foreground=[NAME,...], or learn them all with task=multiclass."
            )
    return LabelMapping(dict.fromkeys(labels, 1), 0)


def _validate_names(names: list[str], export: Export, root: Path, require_all: bool, key: str, remedy: str) -> None:
    """Require that `export` has all of `names`, or for a test set that it has one of them or no objects."""
    unknown_names = [name for name in names if name not in export.labels]
    object_labels = _list_object_labels(export)
    is_unrelated = object_labels and not set(names) & set(object_labels)
    if is_unrelated or (require_all and unknown_names):
        raise InputError(
            f"{key}: {root} has no label called {_format_labels(unknown_names)}. "
            f"Its labels are: {_format_labels([label for label in export.labels if label != VOID])}. {remedy}"
        )
    if unknown_names:
        logger.warning("%s has no label called %s", root, _format_labels(unknown_names))


def _list_object_labels(export: Export) -> list[str]:
    return [label for label in export.labels if label not in (BACKGROUND, VOID)]


def _format_labels(labels: Sequence[str]) -> str:
    return format_truncated_list(labels, _MAX_LISTED_LABELS)
