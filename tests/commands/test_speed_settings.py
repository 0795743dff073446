"""Keys that trade time against memory leave results unchanged, and `speed=fast` stays close to `speed=exact`."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

import lowlevel_seg
from tests.support import configs
from tests.support.commands import (
    RAIN,
    SMALL_DECODER,
    SMALL_RESNET,
    SYNTHETIC,
    TINY,
    assert_contains,
    assert_same_model,
    get_error_message,
    read_config,
    read_log_column,
    run_command,
    run_training,
)
from tests.support.images import generate_image

SHORT_OVERRIDES = [*SYNTHETIC, SMALL_DECODER, "data.train_scenes=4", "test=false"]
CONVERGING_OVERRIDES = [
    *SYNTHETIC,
    "backbone=tiny_dinov2",
    "data.train_scenes=32",
    "epochs=4",
    "lr=1e-3",
    "decoder.width=16",
]


@pytest.fixture(scope="module")
def exact_losses(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("exact") / "run"
    run_training(run_directory, *CONVERGING_OVERRIDES, "speed=exact")
    return read_log_column(run_directory, "loss")


def simulate_bf16_support(monkeypatch, is_supported):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: is_supported)


def count_saved_activations(gradient_checkpointing):
    segmenter = configs.build_model("backbone=tiny_sam", "decoder.width=2")
    segmenter.backbone.gradient_checkpointing = gradient_checkpointing
    element_counts = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: element_counts.append(tensor.numel()), lambda _: None):
        segmenter.backbone(torch.rand(1, 3, 256, 256), segmenter.tuner)
    return sum(element_counts)


@pytest.mark.parametrize(
    "model_overrides", ["tuner=evp", "tuner=adaptformer", "backbone=tiny_sam tuner=lora", "backbone=tiny_vit tuner=vpt"]
)
def test_activation_checkpointing_and_data_on_device_give_identical_weights(model_overrides):
    batch_overrides = ["data.train_scenes=8", "batch_size=2", "trainer.accumulate_grad_batches=2"]
    overrides = [*SHORT_OVERRIDES, *model_overrides.split(), *batch_overrides]
    run_training("reference", *overrides)
    run_training("run", *overrides, "activation_checkpointing=true", "data_on_device=true")
    assert_same_model("run", "reference")


def test_gradient_checkpointing_saves_fewer_activations():
    checkpointed_count = count_saved_activations(gradient_checkpointing=True)
    assert checkpointed_count < count_saved_activations(gradient_checkpointing=False) / 3


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        ([*RAIN, *SMALL_RESNET, "activation_checkpointing=true"], ["activation_checkpointing", "BatchNorm"]),
        ([*RAIN, *SMALL_RESNET, "compile=true"], ["compile"]),
        ([*SHORT_OVERRIDES, "data_on_device=true", "cache_gb=0"], ["data_on_device", "cache_gb"]),
    ],
)
def test_train_rejects_unsupported_speed_keys(arguments, expected_fragments):
    assert_contains(get_error_message("train", *TINY, *arguments), *expected_fragments)


def test_load_rejects_fast_speed_for_onnx_model():
    with pytest.raises(lowlevel_seg.InputError, match=r"speed='?fast"):
        lowlevel_seg.load("a.onnx", speed="fast")


@pytest.mark.parametrize(("has_bf16", "expected_precision"), [(True, "bf16-mixed"), (False, "32-true")])
def test_fast_speed_approximates_exact_on_cpu(has_bf16, expected_precision, exact_losses, monkeypatch):
    simulate_bf16_support(monkeypatch, has_bf16)
    run_training("run", *CONVERGING_OVERRIDES, "speed=fast")
    config = read_config("run")
    assert config["trainer"]["precision"] == expected_precision
    assert config["optimizer"]["fused"] is True
    losses = read_log_column("run", "loss")
    assert losses == pytest.approx(exact_losses, rel=0.05)
    assert losses[-1] < 0.9 * losses[0]

    images = [generate_image(0), generate_image(1)]
    expected = lowlevel_seg.load("run", device="cpu", speed="exact").predict(images)
    actual = lowlevel_seg.load("run", device="cpu", speed="fast").predict(images)
    np.testing.assert_allclose(actual, expected, atol=0.05 if has_bf16 else 0)
    assert np.array_equal(actual, expected) != has_bf16


def test_explicit_overrides_take_precedence_over_fast_speed(monkeypatch):
    simulate_bf16_support(monkeypatch, True)
    overrides = ["trainer.precision=32-true", "compile=false", "optimizer.fused=false"]
    run_training("run", *SHORT_OVERRIDES, "speed=fast", *overrides)
    config = read_config("run")
    assert config["trainer"]["precision"] == "32-true"
    assert config["compile"] is False
    assert config["optimizer"]["fused"] is False


def test_fast_speed_omits_fused_optimizer_with_gradient_clipping(monkeypatch):
    simulate_bf16_support(monkeypatch, True)
    run_training("run", *SHORT_OVERRIDES, "speed=fast", "trainer.gradient_clip_val=1")
    assert "fused" not in read_config("run")["optimizer"]


def test_fast_run_is_reused_on_device_with_other_precision(monkeypatch):
    simulate_bf16_support(monkeypatch, True)
    run_command("train", *TINY, *SHORT_OVERRIDES, "speed=fast")
    simulate_bf16_support(monkeypatch, False)
    for speed, expected_run_count in (("fast", 1), ("exact", 2)):
        run_command("train", *TINY, *SHORT_OVERRIDES, f"speed={speed}")
        assert len([*Path("outputs").glob("*/result.json")]) == expected_run_count


def test_train_disables_tf32_and_restores_it():
    precisions = []

    def record_precision(*_):
        precisions.append(torch.backends.cudnn.conv.fp32_precision)

    with register_optimizer_step_post_hook(record_precision):
        run_training("run", *SHORT_OVERRIDES, "speed=exact")
    # Validating the optimizer config may take steps of its own, before training.
    assert precisions[-1] == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32"
