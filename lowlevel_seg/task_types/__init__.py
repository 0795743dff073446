"""Everything that differs between binary and multi-class segmentation, as one object per task type."""

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.task_types.base import TaskType
from lowlevel_seg.task_types.binary import BinaryTaskType
from lowlevel_seg.task_types.multiclass import MulticlassTaskType

__all__ = ["BinaryTaskType", "MulticlassTaskType", "TaskType", "create_task_type"]


def create_task_type(classes: ClassConfig | None) -> TaskType:
    """Return the multi-class task type for `classes`, or the binary one for None."""
    return BinaryTaskType() if classes is None else MulticlassTaskType(classes)
