"""Comparisons with the outputs of the EVP authors' code on seeded weights."""

import shutil
import subprocess
import sys
from functools import cache, partial

import numpy as np
import pytest
import torch
from timm.layers import DropPath

import lowlevel_seg
from lowlevel_seg import models
from lowlevel_seg.models.tuners import cues
from lowlevel_seg.storage import evp_checkpoint
from lowlevel_seg.storage.model_file import load_model
from lowlevel_seg.training.losses import BINARY_LOSSES
from tests.support.commands import get_error_message, run_command
from tests.support.images import generate_image

CASES = [
    "decoder_only",
    "vpt",
    "adaptformer",
    "evpv2_r16",
    "evp_r4",
    "evp_r16",
    "evp_no_embedding",
    "evp_no_hfc",
    "evp_shared_tune",
    "evp_unshared_up",
    "evp_stages_12",
    "evp_lfc_50",
]
# The default tier has one case per tuner, and EVP's ablations are slow.
TIERED_CASES = [
    pytest.param(case, marks=pytest.mark.slow if case.startswith("evp_") and case != "evp_r4" else ()) for case in CASES
]
TOLERANCE = 1e-4


def convert_and_load(source_path, output_path, *overrides):
    run_command("convert", "task=defocus", f"source={source_path}", f"output={output_path}", *overrides)
    return load_model(output_path)[0]


def compute_relative_error(actual, expected):
    return ((actual.detach().reshape(expected.shape) - expected).norm() / expected.norm()).item()


def count_storage_bytes(engines):
    """Count the bytes of the engines' tensors, with each shared storage once."""
    sizes = {}
    for engine in engines:
        for tensor in engine.segmenter.state_dict().values():
            storage = tensor.untyped_storage()
            sizes[storage.data_ptr()] = storage.nbytes()
    return sum(sizes.values())


@pytest.fixture(scope="module")
def expected(shared):
    with np.load(shared / "reference/evp/expected.npz") as arrays:
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


@pytest.fixture(scope="module")
def checkpoint_directory(shared, tmp_path_factory):
    directory = tmp_path_factory.mktemp("evp_checkpoints")
    subprocess.run([sys.executable, shared / "reference/evp/make_checkpoints.py", directory, *CASES], check=True)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def convert_case(checkpoint_directory):
    """A function that converts each case once, and returns the model path. `convert` infers the tuner itself."""

    @cache
    def convert_checkpoint(case):
        output_path = checkpoint_directory / f"{case}.safetensors"
        overrides = [f"source={checkpoint_directory}/{case}.pth", f"backbone.weights={checkpoint_directory}/mit_b4.pth"]
        if case == "evp_lfc_50":
            overrides += ["cue=lowpass", "tau=0.5"]
        run_command("convert", "task=defocus", f"output={output_path}", *overrides)
        return output_path

    return convert_checkpoint


def test_cases_cover_every_reference_output(expected):
    assert {name.removeprefix("logits/") for name in expected if name.startswith("logits/")} == set(CASES)


@pytest.mark.parametrize("case", TIERED_CASES)
@torch.no_grad()
def test_logits_match_reference(case, convert_case, expected):
    model_path = convert_case(case)
    logits = load_model(model_path)[0].segment_normalized(expected["input"])
    assert compute_relative_error(logits, expected[f"logits/{case}"]) < TOLERANCE
    assert model_path.stat().st_size < 20e6


@torch.no_grad()
def test_convert_stores_backbone_without_backbone_weights(checkpoint_directory, expected, tmp_path):
    segmenter = convert_and_load(checkpoint_directory / "vpt.pth", tmp_path / "model.safetensors", "size=352")
    assert segmenter.stores_backbone
    assert compute_relative_error(segmenter.segment_normalized(expected["input"]), expected["logits/vpt"]) < TOLERANCE


@torch.no_grad()
@pytest.mark.slow
def test_convert_detects_tuned_backbone_and_rejects_conflicts(checkpoint_directory, expected, tmp_path):
    state = torch.load(checkpoint_directory / "mit_b4.pth")
    torch.save(state | {"norm4.bias": state["norm4.bias"] + 1}, "initial.pth")
    segmenter = convert_and_load(
        checkpoint_directory / "decoder_only.pth", tmp_path / "model.safetensors", "backbone.weights=initial.pth"
    )
    assert isinstance(segmenter.tuner, models.FullTuning)
    logits = segmenter.segment_normalized(expected["input"])
    assert compute_relative_error(logits, expected["logits/decoder_only"]) < TOLERANCE
    command = ["convert", "task=defocus", "output=other.safetensors", f"source={checkpoint_directory}/vpt.pth"]
    assert "initial.pth" in get_error_message(*command, "backbone.weights=initial.pth")
    assert "tau" in get_error_message(*command, "tau=0.5")
    assert "vpt.pth" in get_error_message(*command, "backbone=mit_b2")
    assert "SegFormer" in get_error_message(*command, "source=initial.pth")
    assert ".safetensors" in get_error_message(*command, "output=model.pth")


@pytest.mark.slow
def test_load_shares_backbone_between_four_tasks(checkpoint_directory):
    cases = {"camouflage": "evp_r4", "shadow": "evp_unshared_up", "defocus": "evp_no_hfc", "forgery": "evpv2_r16"}
    model_paths = {task: f"{task}.safetensors" for task in cases}
    for task, case in cases.items():
        overrides = [f"source={checkpoint_directory}/{case}.pth", f"backbone.weights={checkpoint_directory}/mit_b4.pth"]
        run_command("convert", f"task={task}", *overrides, f"output={model_paths[task]}", "size=96")
    multi_model_predictor = lowlevel_seg.load(list(model_paths.values()), device="cpu")
    predictions = multi_model_predictor.predict(generate_image())
    total_bytes = count_storage_bytes(multi_model_predictor.engines.values())
    for task, model_path in model_paths.items():
        predictor = lowlevel_seg.load(model_path, device="cpu")
        np.testing.assert_array_equal(predictions[task], predictor.predict(generate_image()))
        assert total_bytes <= 1.25 * count_storage_bytes([predictor.engine])


@torch.no_grad()
def test_features_match_reference(convert_case, expected):
    segmenter = load_model(convert_case("evp_r4"))[0]
    features = segmenter.backbone(expected["input"], segmenter.tuner)
    for stage_number, feature_map in zip((1, 2, 3, 4), features, strict=True):
        assert compute_relative_error(feature_map, expected[f"features/evp_r4/{stage_number}"]) < TOLERANCE


@pytest.mark.parametrize(
    ("name", "compute_cue"),
    [
        ("hfc_25", partial(cues.apply_highpass, tau=0.25)),
        ("lfc_50", partial(cues.apply_lowpass, tau=0.5)),
        ("gaussian", cues.apply_gaussian_blur),
        ("noise", cues.apply_srm_filters),
    ],
)
def test_cues_match_reference(name, compute_cue, expected):
    assert compute_relative_error(compute_cue(expected["input"]), expected[f"filter/{name}"]) < TOLERANCE


def test_losses_and_gradients_match_reference(convert_case, expected):
    segmenter = load_model(convert_case("evp_r4"))[0].train()
    for layer in segmenter.modules():
        if isinstance(layer, torch.nn.Dropout | DropPath):
            layer.eval()
    logits = segmenter.segment_normalized(expected["input"])
    target = expected["target"].float()
    assert compute_relative_error(logits, expected["train/logits"]) < TOLERANCE
    for name in ("bce", "balanced_bce", "bce_iou"):  # The losses in the authors' code.
        assert compute_relative_error(BINARY_LOSSES[name](logits, target), expected[f"train/{name}"]) < TOLERANCE
    BINARY_LOSSES["bce_iou"](logits, target).backward()
    gradients = {name.removeprefix("train/grad/"): expected[name] for name in expected if "/grad/" in name}
    expected_gradients = evp_checkpoint.convert_checkpoint_keys(gradients)
    assert len(expected_gradients) == 5
    for name, expected_gradient in expected_gradients.items():
        assert compute_relative_error(segmenter.get_parameter(name).grad, expected_gradient) < 3e-3, name
