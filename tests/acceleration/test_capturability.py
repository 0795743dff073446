"""A CUDA graph cannot capture a read of a device tensor, or a copy from the host. The meta device detects both."""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from lowlevel_seg.training.losses import BINARY_LOSSES
from tests.support.graphs import CUE_OVERRIDES, TIERED_MODEL_OVERRIDES, build_perturbed_model, generate_batch


class HostTensorRecorder(TorchDispatchMode):
    """Lists the operators that take or return a CPU tensor, other than a scalar."""

    def __init__(self):
        super().__init__()
        self.operators = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        tensors = [leaf for leaf in tree_leaves([args, kwargs, result]) if isinstance(leaf, torch.Tensor)]
        if any(tensor.is_cpu and tensor.ndim for tensor in tensors):
            self.operators.append(str(operator))
        return result


@pytest.mark.parametrize(
    "overrides",
    [
        *TIERED_MODEL_OVERRIDES,
        *CUE_OVERRIDES,
        "backbone=tiny_resnet tuner=full",
        "backbone=tiny_timm tuner=full",
    ],
)
def test_training_step_uses_no_host_tensor(overrides, monkeypatch):
    model = build_perturbed_model(overrides, "meta")
    images, masks = generate_batch(2, "meta")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It rejects the meta device.
    with HostTensorRecorder() as recorder:
        logits = model(images)
        sum(loss(logits, masks.float()) for loss in BINARY_LOSSES.values()).backward()
    assert recorder.operators == []
