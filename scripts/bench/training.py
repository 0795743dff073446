"""A training step of each recipe, against the same backbone in transformers with the gradients that a tuner needs."""

import contextlib
import io
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from lowlevel_seg.acceleration.precision import supports_bf16
from lowlevel_seg.cli.main import run_subcommand
from lowlevel_seg.models import LightDecoder
from lowlevel_seg.models.layers import resize_feature_map
from lowlevel_seg.training.losses import bce_iou
from lowlevel_seg.training.module import SegmentationModule
from scripts.bench.harness import SelfTimedLoop, run_benchmark
from scripts.bench.models import build_baseline_dinov2, build_baseline_segformer, compose_mit_b4_evp

BATCH_SIZE = 4
INPUT_SIZE = 352
STRONG_CROP_SIZE = 224


class _StopTraining(Exception):
    """Ends the command after the last timed step."""


def set_up_train_command(
    directory: Path, *overrides: str, tune_allocator: bool = True, steps_per_iteration: int = 1
) -> SelfTimedLoop:
    """Return a loop that runs the `train` command and times its steps."""

    def run_training(iteration_count: int, record_timestamp: Callable[[], None]) -> None:
        step_count = iteration_count * steps_per_iteration

        def on_train_batch_start(module: SegmentationModule, batch: object, batch_index: int) -> None:
            if batch_index % steps_per_iteration == 0:
                record_timestamp()
            if batch_index == step_count:
                raise _StopTraining

        arguments = [
            "task=camouflage",
            "data=synthetic",
            f"data.train_scenes={BATCH_SIZE * (step_count + 1)}",
            "test=false",
            "backbone.weights=random",
            "logger=none",
            f"runs={directory}",
            *overrides,
        ]
        # Unlike an assignment, mock.patch raises if its target has been renamed.
        allocator_patch = mock.patch("lowlevel_seg.cli.main.disable_malloc_trimming")
        with (
            mock.patch.object(SegmentationModule, "on_train_batch_start", on_train_batch_start),
            contextlib.nullcontext() if tune_allocator else allocator_patch,
            contextlib.suppress(_StopTraining),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            run_subcommand("train", arguments)

    return SelfTimedLoop(run_training)


def set_up_baseline_step(device: str = "cpu", autocast: bool = False, compiled: bool = False) -> Callable[[], None]:
    """Return a training step of transformers' SegFormer-B4 with a frozen backbone."""
    model = build_baseline_segformer().to(device).train()
    if compiled:
        model.compile(mode="reduce-overhead")
    model.segformer.requires_grad_(False)
    return make_training_step(lambda images: model(images).logits, model, INPUT_SIZE, device, autocast)


def set_up_peft_baseline_step() -> Callable[[], None]:
    """Return a training step of transformers' DINOv2-S with peft's LoRA and the light decoder."""
    from peft import LoraConfig, inject_adapter_in_model

    lora_config = LoraConfig(r=4, lora_alpha=4, target_modules=r".*\.(query|key|value|[qkv]_proj)")
    backbone = inject_adapter_in_model(lora_config, build_baseline_dinov2())
    decoder = LightDecoder([backbone.config.hidden_size] * 4)
    model = nn.ModuleList([backbone, decoder]).train()

    def forward(images: Tensor) -> Tensor:
        return decoder(backbone(images).feature_maps, images)

    return make_training_step(forward, model, STRONG_CROP_SIZE, input_requires_grad=False)


def make_training_step(
    forward: Callable[[Tensor], Tensor],
    model: nn.Module,
    size: int,
    device: str = "cpu",
    autocast: bool = False,
    input_requires_grad: bool = True,
) -> Callable[[], None]:
    optimizer = torch.optim.AdamW([parameter for parameter in model.parameters() if parameter.requires_grad], 2e-4)
    images = torch.rand(BATCH_SIZE, 3, size, size)
    masks = torch.rand(BATCH_SIZE, 1, size, size).round()

    def run_step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            logits = forward(images.to(device, copy=True).requires_grad_(input_requires_grad))
        bce_iou(resize_feature_map(logits.float(), (size, size)), masks.to(device)).backward()
        optimizer.step()

    return run_step


def _measure_flops_per_second() -> float:
    size = 2048
    matrix = torch.rand(size, size)
    durations = []
    for _ in range(8):
        start_time = time.perf_counter()
        matrix @ matrix
        durations.append(time.perf_counter() - start_time)
    return 2 * size**3 / min(durations)


def print_step_lower_bound() -> None:
    """Print the time of a step's matrix products, convolutions and attention at the CPU's peak throughput."""
    model = compose_mit_b4_evp().build_segmenter("random")
    # FlopCounterMode does not count the fused attention kernel.
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        model(torch.rand(BATCH_SIZE, 3, INPUT_SIZE, INPUT_SIZE)).sum().backward()
    flop_count = counter.get_total_flops()
    flops_per_second = _measure_flops_per_second()
    seconds = flop_count / flops_per_second
    print(f"A step has {flop_count / 1e9:.0f} GFLOP: {seconds:.2f} s at {flops_per_second / 1e9:.0f} GFLOP/s.\n")


def benchmark_paper_recipe(directory: Path) -> None:
    """Time a step of MiT-B4 with EVP."""
    set_up_training = partial(set_up_train_command, directory, "trainer.accelerator=cpu")
    candidates = {
        "transformers, frozen backbone": set_up_baseline_step,
        "train": set_up_training,
        "train, default allocator": partial(set_up_training, tune_allocator=False),
    }
    title = f"A training step on the CPU, batch {BATCH_SIZE} at {INPUT_SIZE} px"
    run_benchmark(title, candidates, rounds=2, warm_ups=2)


def benchmark_strong_recipe(directory: Path) -> None:
    """Time a step of DINOv2-S with LoRA."""
    set_up_training = partial(set_up_train_command, directory, "trainer.accelerator=cpu", "recipe=strong")
    fast_precision = "bf16" if supports_bf16("cpu") else "fp32"
    candidates = {
        "transformers with peft": set_up_peft_baseline_step,
        "train recipe=strong": set_up_training,
        f"the same with speed=fast ({fast_precision})": partial(set_up_training, "speed=fast"),
    }
    title = f"A step of DINOv2-S on the CPU, batch {BATCH_SIZE} at {STRONG_CROP_SIZE} px"
    run_benchmark(title, candidates, rounds=2, repeats=9, warm_ups=3)


def run_benchmarks(directory: Path) -> None:
    """Run the benchmarks of both recipes."""
    benchmark_paper_recipe(directory)
    print_step_lower_bound()
    benchmark_strong_recipe(directory)
