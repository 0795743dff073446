"""Captured graphs against eager execution."""

import copy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from lowlevel_seg.acceleration.graphed_loss import GraphedLoss
from lowlevel_seg.acceleration.precision import disable_tf32
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.training.losses import BINARY_LOSSES, bce_iou
from tests.support.graphs import (
    CUE_OVERRIDES,
    MODEL_OVERRIDES,
    assert_graph_matches_eager,
    build_perturbed_model,
    flatten_gradients,
    generate_batch,
)


@pytest.mark.usefixtures("_full_precision")
@pytest.mark.parametrize("overrides", [*MODEL_OVERRIDES, *CUE_OVERRIDES])
def test_graphed_loss_matches_eager(overrides):
    assert_graph_matches_eager(overrides, "cuda")


@pytest.mark.parametrize("overrides", MODEL_OVERRIDES)
def test_graphed_loss_matches_eager_in_bf16(overrides):
    assert_graph_matches_eager(overrides, "cuda", torch.bfloat16, tolerance=0.1)


@pytest.mark.usefixtures("_full_precision")
@pytest.mark.parametrize("name", BINARY_LOSSES)
def test_graphed_loss_captures_every_binary_loss(name):
    model = build_perturbed_model("backbone=tiny_vit", "cuda").eval()
    images, masks = generate_batch(2, "cuda")
    expected = BINARY_LOSSES[name](model(images), masks.float())
    torch.testing.assert_close(GraphedLoss(model, BINARY_LOSSES[name], None)(images, masks), expected)


@pytest.mark.parametrize("overrides", [*MODEL_OVERRIDES, *CUE_OVERRIDES])
def test_graphed_engine_matches_cpu(overrides):
    model = build_perturbed_model(overrides, "cpu").eval()
    cpu_engine = TorchEngine(model, 64)
    gpu_model = copy.deepcopy(model).cuda()
    for autocast_dtype, tolerance in ((None, 1e-5), (torch.bfloat16, 0.02)):
        engine = TorchEngine(gpu_model, 64, autocast_dtype=autocast_dtype, use_cuda_graph=True)
        for batch_size in (2, 1, 2):
            images = torch.randint(256, (batch_size, 64, 64, 3), dtype=torch.uint8).numpy()
            np.testing.assert_allclose(engine(images), cpu_engine(images), atol=tolerance, rtol=0)


def test_engine_is_thread_safe():
    engine = TorchEngine(build_perturbed_model("backbone=tiny_mit", "cuda").eval(), 64, use_cuda_graph=True)
    batches = [torch.randint(256, (1 + index % 3, 64, 64, 3), dtype=torch.uint8).numpy() for index in range(60)]
    with ThreadPoolExecutor(4) as pool:
        concurrent_results = list(pool.map(engine, batches))
    for batch, actual in zip(batches, concurrent_results, strict=True):
        np.testing.assert_array_equal(actual, engine(batch))


class GraphedModule(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model
        self.graphed_loss = GraphedLoss(model, bce_iou, None)

    def forward(self, images, masks):
        return self.graphed_loss(images, masks)


@disable_tf32()
def assert_rank_gradients_match(rank, world_size, backend, store_path):
    torch.cuda.set_device(rank % torch.cuda.device_count())
    distributed.init_process_group(backend, f"file://{store_path}", rank=rank, world_size=world_size)
    torch.manual_seed(0)
    model = build_perturbed_model("backbone=tiny_mit", "cuda").eval()
    eager_model = copy.deepcopy(model)
    wrapped_model = DistributedDataParallel(GraphedModule(model))
    for batch_size in (3, 3, 2):
        batches = [generate_batch(batch_size, "cuda") for _ in range(world_size)]
        model.zero_grad()
        eager_model.zero_grad()
        wrapped_model(*batches[rank]).backward()
        for images, masks in batches:
            (bce_iou(eager_model(images), masks.float()) / world_size).backward()
        torch.testing.assert_close(flatten_gradients(model), flatten_gradients(eager_model), rtol=1e-3, atol=1e-5)
    distributed.destroy_process_group()


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_ddp_averages_graphed_gradients(backend):
    world_size = 2 if backend == "gloo" else min(2, torch.cuda.device_count())  # NCCL needs a GPU per rank.
    torch.multiprocessing.spawn(
        assert_rank_gradients_match, (world_size, backend, Path("store").absolute()), world_size
    )
