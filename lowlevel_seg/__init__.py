"""Finds forged regions, shadows, defocus blur and camouflaged objects in images."""

from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from types import ModuleType
from typing import TYPE_CHECKING, Any, overload

from lowlevel_seg.errors import InputError

if TYPE_CHECKING:
    from lowlevel_seg.api import RunResult, evaluate_model, train_model
    from lowlevel_seg.inference.predictor import MultiModelPredictor, Predictor

__all__ = ["InputError", "RunResult", "evaluate_model", "load", "train_model"]
__version__ = "0.6.0"


@overload
def load(
    path: str | PathLike[str],
    backbone_weights: str | None = ...,
    device: str = ...,
    speed: str = ...,
    plugins: Sequence[str | ModuleType] = ...,
) -> "Predictor": ...
@overload
def load(
    path: list[Any],
    backbone_weights: str | None = ...,
    device: str = ...,
    speed: str = ...,
    plugins: Sequence[str | ModuleType] = ...,
) -> "MultiModelPredictor": ...
def load(
    path: Any,
    backbone_weights: str | None = None,
    device: str = "auto",
    speed: str = "exact",
    plugins: Sequence[str | ModuleType] = (),
) -> "Predictor | MultiModelPredictor":
    """Load a trained model, or several to run together.

    Args:
        path: A run directory, a model file, a hub id or an ONNX export; or a list of them.
        backbone_weights: The hub ID or file of the frozen backbone, if it has moved.
        device: A torch device such as "cpu" or "cuda:1". "auto" prefers a GPU.
        speed: "exact" computes in fp32. "fast" uses bf16 where the device has it, and CUDA graphs.
        plugins: The modules, or their names, from which the model file may import classes.

    Returns:
        A `Predictor`, or for a list a `MultiModelPredictor`.

    Raises:
        InputError: A file is missing or damaged, or an argument is invalid.
    """
    # Imported here, so that importing the package stays fast.
    from lowlevel_seg.inference.loading import load_engines
    from lowlevel_seg.inference.predictor import MultiModelPredictor, Predictor
    from lowlevel_seg.plugins import allow_plugins

    with allow_plugins(plugins):
        if isinstance(path, list | tuple):
            return MultiModelPredictor(load_engines(path, backbone_weights, device, speed))
        return Predictor(*load_engines([path], backbone_weights, device, speed).values())


def __getattr__(name: str) -> Any:
    """Import the training API on first use, since it needs Hydra."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.api"), name)
