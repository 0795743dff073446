"""The metrics as torchmetrics classes. They are imported on first use, so that `functional` needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lowlevel_seg.metrics.binary import (
        AUC,
        BER,
        F1,
        MAE,
        EMeasure,
        FalsePositiveRate,
        FBeta,
        FMeasure,
        IoU,
        SMeasure,
        WeightedF,
    )
    from lowlevel_seg.metrics.miou import MeanIoU
    from lowlevel_seg.metrics.scorer import Scorer

__all__ = [
    "AUC",
    "BER",
    "F1",
    "MAE",
    "EMeasure",
    "FBeta",
    "FMeasure",
    "FalsePositiveRate",
    "IoU",
    "MeanIoU",
    "SMeasure",
    "Scorer",
    "WeightedF",
]


def __getattr__(name: str) -> type:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module_name = {"MeanIoU": "miou", "Scorer": "scorer"}.get(name, "binary")
    module = import_module(f"{__name__}.{module_name}")
    return getattr(module, name)
