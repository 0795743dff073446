"""The graph's logic on the CPU, with the capture replaced by re-execution into static outputs."""

from functools import partial

import pytest
import torch

from lowlevel_seg.acceleration import cuda_graphs
from tests.support.graphs import TIERED_MODEL_OVERRIDES, assert_graph_matches_eager


def replay_computation(static_outputs, computation):
    outputs = computation()
    if not static_outputs:
        static_outputs.extend(output.clone() for output in outputs)
    for static_output, output in zip(static_outputs, outputs, strict=True):
        static_output.copy_(output)
    return static_outputs


@pytest.fixture(autouse=True)
def _fake_capture(monkeypatch):
    def capture_graphs(computations, device):
        return [partial(replay_computation, [], computation) for computation in computations]

    monkeypatch.setattr(cuda_graphs, "capture_graphs", capture_graphs)


@pytest.mark.parametrize("overrides", TIERED_MODEL_OVERRIDES)
def test_graphed_loss_matches_eager(overrides):
    assert_graph_matches_eager(overrides, "cpu", tolerance=2e-6)


def test_graphed_loss_matches_eager_under_autocast():
    assert_graph_matches_eager("backbone=tiny_mit tuner=evp", "cpu", torch.bfloat16, tolerance=0.02)
