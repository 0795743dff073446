"""The real commands on a GPU."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import lowlevel_seg
from lowlevel_seg.training.module import SegmentationModule
from tests.support import configs
from tests.support.commands import (
    RAIN,
    SMALL_RESNET,
    SMALL_U2PL,
    SYNTHETIC,
    TINY,
    read_config,
    read_csv_rows,
    read_json,
    read_log_column,
    run_command,
    run_training,
)
from tests.support.images import generate_image

GPU_OVERRIDES = [
    *SYNTHETIC,
    "trainer.accelerator=cuda",
    "data.train_scenes=34",
    "epochs=4",
    "lr=1e-3",
    "decoder.width=16",
]


def read_losses(run_directory):
    return read_log_column(run_directory, "loss")


@pytest.fixture
def training_replays(monkeypatch):
    """One entry per CUDA graph replay outside inference mode."""
    replays = []
    replay_graph = torch.cuda.CUDAGraph.replay

    def record_replay(graph):
        if not torch.is_inference_mode_enabled():
            replays.append(None)
        replay_graph(graph)

    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", record_replay)
    return replays


@pytest.mark.parametrize(
    "overrides",
    [
        *(f"tuner={tuner}" for tuner in configs.TUNERS),
        "backbone=tiny_dinov2 tuner=lora crop=0.75 jitter=0.3 loss=bce_iou_mae",
        "backbone=tiny_sam trainer.accumulate_grad_batches=2 trainer.gradient_clip_val=0.5",
        "backbone=tiny_vit data_on_device=false val_fraction=0.1",
        "backbone=tiny_resnet tuner=full",
        "cache_gb=0 workers=2",
    ],
)
def test_fast_speed_replays_cuda_graph_and_approximates_exact(overrides, training_replays):
    run_training("exact", *GPU_OVERRIDES, *overrides.split(), "speed=exact")
    assert not training_replays
    result = run_training("fast", *GPU_OVERRIDES, *overrides.split(), "speed=fast")
    config = read_config("fast")
    steps_per_epoch = math.ceil(result["images"]["train"]["synthetic"] / config["batch_size"])
    assert len(training_replays) == config["epochs"] * steps_per_epoch
    assert config["trainer"]["precision"] == "bf16-mixed"
    assert read_losses("fast") == pytest.approx(read_losses("exact"), rel=0.05)
    assert read_losses("fast")[-1] < read_losses("fast")[0]


@pytest.mark.parametrize("override", ["activation_checkpointing=true", "trainer.precision=16-mixed"])
def test_fast_speed_trains_eagerly_with_uncapturable_override(override, training_replays):
    run_training("exact", *GPU_OVERRIDES, "speed=exact")
    run_training("eager", *GPU_OVERRIDES, override, "speed=fast")
    assert not training_replays
    assert read_losses("eager") == pytest.approx(read_losses("exact"), rel=0.05)


@pytest.mark.parametrize("speed", ["exact", "fast"])
def test_gpu_scores_and_predictions_match_cpu(speed):
    result = run_training("run", *GPU_OVERRIDES, f"speed={speed}", "val_fraction=0.25", "data.test_scenes=201")
    run_command("evaluate", "model=run", "output=cpu", "trainer.accelerator=cpu")
    cpu_mae = read_json("cpu/result.json")["scores"]["synthetic"]["standard"]["mae"]
    assert result["scores"]["synthetic"]["standard"]["mae"] == pytest.approx(cpu_mae, abs=1e-5)
    images = [generate_image(index) for index in range(5)]
    expected = lowlevel_seg.load("run", device="cpu").predict(images)
    actual = lowlevel_seg.load("run", speed=speed).predict(images)
    np.testing.assert_allclose(actual, expected, atol=1e-5 if speed == "exact" else 0.05, rtol=0)


@pytest.mark.parametrize("resuming_accelerator", ["cuda", "cpu"])
def test_interrupted_gpu_run_resumes_on_either_device(resuming_accelerator, monkeypatch):
    arguments = [*GPU_OVERRIDES, "speed=fast", "trainer.precision=32-true", "val_fraction=0.1"]
    run_training("uninterrupted", *arguments)
    start_epoch = SegmentationModule.on_train_epoch_start

    def interrupt_third_epoch(module):
        if module.current_epoch == 2:
            raise OSError("interrupted")
        start_epoch(module)

    with monkeypatch.context() as patch:
        patch.setattr(SegmentationModule, "on_train_epoch_start", interrupt_third_epoch)
        with pytest.raises(SystemExit, match="interrupted"):
            run_training("resumed", *arguments)
    first_rows = read_csv_rows("resumed/log.csv")
    run_training("resumed", *arguments, f"trainer.accelerator={resuming_accelerator}")
    assert read_csv_rows("resumed/log.csv")[:2] == first_rows
    # Atomic additions make GPU rounding nondeterministic, and the CPU's RNG gives different dropout masks.
    tolerance = 1e-3 if resuming_accelerator == "cuda" else 0.05
    assert read_losses("resumed") == pytest.approx(read_losses("uninterrupted"), rel=tolerance)
    if resuming_accelerator == "cuda":
        actual = load_file("resumed/model.safetensors")["decoder.classify.weight"]
        expected = load_file("uninterrupted/model.safetensors")["decoder.classify.weight"]
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("speed", ["exact", "fast"])
def test_u2pl_learns_on_gpu(speed):
    arguments = [*RAIN, *SMALL_RESNET, *SMALL_U2PL, "data.train_scenes=32", "epochs=4", "lr=0.05", "val_fraction=0.1"]
    schedule = ["semi.warm_up=0.25", "semi.teacher_decay=0.8"]
    result = run_training("run", *arguments, *schedule, "trainer.accelerator=cuda", f"speed={speed}")
    assert result["scores"]["synthetic"]["standard"]["miou"] > 0.5


def test_sweep_runs_two_jobs_on_one_gpu():
    arguments = ["-m", *TINY, *GPU_OVERRIDES, "speed=fast", "seed=0,1", "parallel=2"]
    run_command("train", *arguments)
    results = {path: read_json(path) for path in Path("outputs").glob("*/result.json")}
    assert [result["device"] for result in results.values()] == [torch.cuda.get_device_name()] * 2
    run_command("train", *arguments)
    # result.json holds a timestamp, so a repeated job would change it.
    assert {path: read_json(path) for path in Path("outputs").glob("*/result.json")} == results


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_train_on_two_gpus_reduces_loss():
    run_command("train", "-m", *TINY, *GPU_OVERRIDES, "speed=fast", "trainer.devices=2", "run_dir=run")
    assert read_json("run/result.json")["processes"] == 2
    assert read_losses("run")[-1] < read_losses("run")[0]
