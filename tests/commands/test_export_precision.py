"""`export precision=fp16` and `precision=int8`, read back with ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import lowlevel_seg
from lowlevel_seg.commands import export
from lowlevel_seg.data.sources.synthetic import SyntheticSample
from tests.support.commands import (
    RAIN,
    SMALL_RESNET,
    SYNTHETIC,
    assert_contains,
    get_error_message,
    run_command,
    run_training,
)
from tests.support.images import save_image

INT8_ARGUMENTS = ["output=model.onnx", "precision=int8"]
TINY_DINOV2_BLOCK_COUNT = 4
LINEAR_LAYERS_PER_BLOCK = 4


def write_calibration_images(subject, class_count=0):
    samples = [SyntheticSample(f"calibration-{index}", subject, 0, 64, class_count) for index in range(8)]
    return [save_image(sample.read_image(), f"calibration/{sample.name}.png") for sample in samples]


def read_weight_dtypes(path):
    initializers = onnx.load(path).graph.initializer
    return [tensor.data_type for tensor in initializers if len(tensor.dims) >= 2 and np.prod(tensor.dims) > 3]


def predict_images(model, paths):
    return np.array(lowlevel_seg.load(model).predict(paths))


def convert_with_wrong_bias(content, images):
    onnx_model = onnx.load_from_string(content)
    (bias,) = (tensor for tensor in onnx_model.graph.initializer if tensor.name.endswith("classify.bias"))
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) - 3, bias.name))
    return onnx_model.SerializeToString()


@pytest.fixture(scope="module", autouse=True)
def _cache_traced_graphs():
    """Trace each task's model once: tracing takes most of an export's time, and this module has one model per task."""
    trace_graph = export.export_onnx
    graphs_by_task = {}

    def get_graph(engine):
        if engine.task not in graphs_by_task:
            graphs_by_task[engine.task] = trace_graph(engine)
        return graphs_by_task[engine.task]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export, "export_onnx", get_graph)
        yield


@pytest.fixture(scope="module")
def lora_model(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("lora") / "run"
    overrides = ["task=shadow", "backbone=tiny_dinov2", "tuner=lora", "data.train_scenes=64", "epochs=4", "lr=3e-3"]
    run_training(run_directory, *SYNTHETIC, *overrides, "decoder.width=16", "test=false")
    return run_directory


def test_int8_transformer_preserves_masks(lora_model):
    paths = write_calibration_images("shadow")
    run_command("export", f"model={lora_model}", *INT8_ARGUMENTS, "calibration=calibration")
    int8_weight_count = read_weight_dtypes("model.onnx").count(onnx.TensorProto.INT8)
    assert int8_weight_count == LINEAR_LAYERS_PER_BLOCK * TINY_DINOV2_BLOCK_COUNT
    actual = predict_images("model.onnx", paths) > 0.5
    expected = predict_images(lora_model, paths) > 0.5
    assert (actual & expected).sum() / (actual | expected).sum() > 0.98


def test_int8_resnet_preserves_class_ids():
    run_training("run", *RAIN, *SMALL_RESNET, "semi=none", "data.train_scenes=32", "epochs=6", "lr=0.05", "test=false")
    paths = write_calibration_images("street", 4)
    run_command("export", "model=run", *INT8_ARGUMENTS, "calibration=calibration")
    assert onnx.TensorProto.FLOAT not in read_weight_dtypes("model.onnx")
    assert np.mean(predict_images("model.onnx", paths) == predict_images("run", paths)) >= 0.99


def test_fp16_preserves_probabilities(lora_model):
    paths = write_calibration_images("shadow")
    run_command("export", f"model={lora_model}", "output=model.onnx", "precision=fp16")
    assert set(read_weight_dtypes("model.onnx")) == {onnx.TensorProto.FLOAT16}
    actual = predict_images("model.onnx", paths)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, predict_images(lora_model, paths), atol=0.01)


def test_int8_export_is_not_written_when_masks_disagree(lora_model, monkeypatch):
    monkeypatch.setattr(export, "convert_to_int8", convert_with_wrong_bias)
    write_calibration_images("shadow")
    message = get_error_message("export", f"model={lora_model}", *INT8_ARGUMENTS, "calibration=calibration")
    assert_contains(message, "99%", "0.95", "precision=fp32")
    assert not Path("model.onnx").exists()


def test_int8_export_rejects_calibration_images_with_one_predicted_class(lora_model):
    save_image(Image.new("RGB", (64, 64), "white"), "blank/a.png")
    message = get_error_message("export", f"model={lora_model}", *INT8_ARGUMENTS, "calibration=blank")
    assert_contains(message, "class", "calibration", "precision=int8")
    assert not Path("model.onnx").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_fragment"), [([], "calibration="), (["calibration=absent"], "calibration=absent")]
)
def test_int8_export_requires_calibration_directory(arguments, expected_fragment, lora_model):
    assert expected_fragment in get_error_message("export", f"model={lora_model}", *INT8_ARGUMENTS, *arguments)
    assert not Path("model.onnx").exists()
