"""Export to ONNX in fp32."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lowlevel_seg
from lowlevel_seg.inference.export import export_onnx
from lowlevel_seg.inference.onnx_engine import OnnxEngine
from lowlevel_seg.inference.torch_engine import TorchEngine
from tests.support import configs
from tests.support.commands import get_error_message, run_command
from tests.support.images import generate_image, write_dataset_directory
from tests.support.models import perturb_parameters

IMAGE_SIZE = 100
CUES = ["lowpass", "highpass_cross", "gaussian", "noise", "zeros", "image"]
# Tracing is slow, so the default tier exports each tuner on one backbone, and the slow tier every other pair.
DEFAULT_BACKBONE_BY_TUNER = {
    "evp": "tiny_mit",
    "evpv2": "tiny_vit",
    "vpt": "tiny_swin",
    "adaptformer": "tiny_dinov3",
    "lora": "tiny_sam",
    "decoder": "tiny_dinov2",
    "full": "tiny_hiera",
}
# Tracing time is proportional to the block count. These depths keep consecutive blocks, and both SAM attention types.
DEPTH_OVERRIDES = {
    "tiny_mit": ["backbone.options.depths=[1,2,1,1]"],
    "tiny_vit": ["backbone.options.depth=2"],
    "tiny_dinov2": ["backbone.options.depth=2"],
    "tiny_sam": ["backbone.options.depth=2", "backbone.options.global_attn_indexes=[1]"],
    "tiny_swin": ["backbone.options.depths=[2,1]"],
    "tiny_hiera": ["backbone.options.stages=[1,2]", "backbone.options.window_spec=[4,6]", "backbone.options.q_pool=1"],
    "tiny_dinov3": [],
    "tiny_timm": [],
}


def list_export_cases():
    cases = []
    for backbone in configs.TINY_BACKBONES:
        for tuner in configs.TUNERS:
            is_default = DEFAULT_BACKBONE_BY_TUNER[tuner] == backbone and tuner in ("evp", "vpt", "lora", "adaptformer")
            marks = () if is_default else pytest.mark.slow
            cases.append(pytest.param(backbone, f"tuner={tuner}", marks=marks))
    cases.append(pytest.param("tiny_timm", "tuner=full", marks=pytest.mark.slow))
    for cue in CUES:
        cases.append(pytest.param("tiny_vit", f"tuner.cue={cue}", marks=pytest.mark.slow))
    return cases


def build_engines(segmenter):
    """Return the PyTorch engine of `segmenter`, and the engine of its ONNX export."""
    torch_engine = TorchEngine(segmenter, IMAGE_SIZE)
    Path("model.onnx").write_bytes(export_onnx(torch_engine))
    return torch_engine, OnnxEngine(Path("model.onnx"))


@pytest.fixture(scope="module")
def onnx_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "my model.onnx"
    run_command("export", f"model={model}", f"output={path}")
    return path


@pytest.mark.parametrize(("backbone", "tuner_override"), list_export_cases())
def test_onnx_engine_matches_torch_engine(backbone, tuner_override):
    overrides = [f"backbone={backbone}", *DEPTH_OVERRIDES[backbone], tuner_override, "decoder.width=32"]
    segmenter = perturb_parameters(configs.build_model(*overrides))
    torch_engine, onnx_engine = build_engines(segmenter)
    images = np.stack([generate_image(index, (IMAGE_SIZE, IMAGE_SIZE)) for index in range(3)])
    assert torch_engine(images).std(0).max() > 1e-3  # Otherwise an export that ignores its input would pass.
    for batch in (images[:1], images):
        np.testing.assert_allclose(onnx_engine(batch), torch_engine(batch), atol=1e-4, rtol=0)


def test_export_contains_no_source_paths(onnx_path):
    assert b"lowlevel_seg/" not in onnx_path.read_bytes()


def test_predict_runs_onnx_model_without_torch(model, onnx_path):
    write_dataset_directory("dataset", 3)
    script = "import sys; sys.modules['torch'] = None; from lowlevel_seg.__main__ import main; main()"
    arguments = ["predict", f"model={onnx_path}", "input=dataset/images", "output=predictions"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    predictor = lowlevel_seg.load(model)
    for index in range(3):
        actual = np.asarray(Image.open(f"predictions/{index}.png"))
        expected = np.rint(255 * predictor.predict(f"dataset/images/{index}.jpg"))
        np.testing.assert_allclose(actual, expected, atol=1, rtol=0)


def test_predict_rejects_truncated_onnx_model(onnx_path):
    write_dataset_directory("dataset", 1)
    Path("truncated.onnx").write_bytes(onnx_path.read_bytes()[:-2000])
    message = get_error_message("predict", "model=truncated.onnx", "input=dataset/images", "output=predictions")
    assert "truncated.onnx" in message
