"""Runs model files in PyTorch."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor

from lowlevel_seg.acceleration.cuda_graphs import GraphedFunction
from lowlevel_seg.acceleration.devices import choose_device
from lowlevel_seg.acceleration.precision import disable_tf32, find_autocast_parameters, supports_bf16
from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.models import Segmenter
from lowlevel_seg.storage.model_file import ModelMetadata, load_models
from lowlevel_seg.task_types import create_task_type

# Held while a graph's static tensors, or the process-wide TF32 flag, are in use.
_CUDA_LOCK = threading.Lock()


class TorchEngine:
    """Runs a segmenter that is in evaluation mode. With `use_cuda_graph`, the segmenter must stay on its device."""

    def __init__(
        self,
        segmenter: Segmenter,
        size: int,
        task: str = "",
        classes: ClassConfig | None = None,
        autocast_dtype: torch.dtype | None = None,
        use_cuda_graph: bool = False,
        threshold: float | None = None,
    ) -> None:
        self.segmenter = segmenter
        self.size = size
        self.task = task
        self.threshold = threshold
        self.task_type = create_task_type(classes)
        self._forward: Callable[[Tensor], Sequence[Tensor]] = partial(_run_segmenter, segmenter, autocast_dtype)
        self._cuda_forward = GraphedFunction(self._forward, segmenter) if use_cuda_graph else self._forward

    @classmethod
    def from_metadata(
        cls,
        segmenter: Segmenter,
        metadata: ModelMetadata,
        autocast_dtype: torch.dtype | None = None,
        use_cuda_graph: bool = False,
    ) -> "TorchEngine":
        """Create the engine of a segmenter that `metadata` describes."""
        task = metadata.task
        return cls(
            segmenter, metadata.size, task.name, task.classes, autocast_dtype, use_cuda_graph, metadata.threshold
        )

    @torch.inference_mode()
    def compute_logits(self, images: UInt8Array) -> Tensor:
        """Map images (B, H, W, 3) to float32 logits (B, 1 or classes, H, W) on the segmenter's device."""
        batch = torch.from_numpy(images).permute(0, 3, 1, 2).to(self.segmenter.backbone.mean.device)
        if not batch.is_cuda:
            return self._forward(batch)[0]
        with _CUDA_LOCK, disable_tf32():
            return self._cuda_forward(batch)[0].clone()

    def __call__(self, images: UInt8Array) -> NDArray[Any]:
        logits = self.compute_logits(images)
        if logits.is_cpu and logits.shape[1] == 1:
            return expit(logits[:, 0].numpy())  # Scoring uses SciPy's sigmoid, and torch's rounds differently.
        return self.task_type.activate(logits.contiguous()).cpu().numpy()


def _run_segmenter(segmenter: Segmenter, autocast_dtype: torch.dtype | None, images: Tensor) -> Sequence[Tensor]:
    with torch.autocast(images.device.type, autocast_dtype, enabled=autocast_dtype is not None, cache_enabled=False):
        return [segmenter(images).float()]


def load_torch_engines(
    paths: Sequence[Path], backbone_weights: str | None, device: str, is_fast: bool
) -> list[TorchEngine]:
    """Load models for inference. With `is_fast`, they use bf16 where the device has it, and CUDA graphs."""
    device = choose_device(device)
    autocast_dtype = torch.bfloat16 if is_fast and supports_bf16(torch.device(device).type) else None
    models = load_models(paths, backbone_weights)
    model_counts = Counter(segmenter.backbone for segmenter, _ in models)
    engines = []
    for segmenter, metadata in models:
        if model_counts[segmenter.backbone] == 1:
            segmenter.merge_tuner()
        segmenter.to(device)
        if autocast_dtype is not None:
            for parameter in find_autocast_parameters(segmenter.backbone).values():
                parameter.data = parameter.data.to(autocast_dtype)
        engines.append(TorchEngine.from_metadata(segmenter, metadata, autocast_dtype, use_cuda_graph=is_fast))
    return engines
