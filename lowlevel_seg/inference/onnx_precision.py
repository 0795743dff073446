"""Converts an exported graph to fp16 or int8, with ONNX Runtime's tools. Its input and output keep their types."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
from onnxscript import optimizer

from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.inference.onnx_engine import INPUT_NAME

_TOKEN_RANK = 3  # (B, N, C). The high-pass filter and the decoders multiply tensors of rank 4.
_MIN_QUANTIZED_WIDTH = 32


def convert_to_fp16(content: bytes) -> bytes:
    """Convert a serialized model's weights and operators to fp16."""
    with _suppress_tool_output():
        model = convert_float_to_float16(
            _fold_constants(content), keep_io_types=True, op_block_list=[*DEFAULT_OP_BLOCK_LIST, "DFT"]
        )
    return model.SerializeToString()


def convert_to_int8(content: bytes, calibration_images: Iterable[UInt8Array]) -> bytes:
    """Quantize a transformer's matrix products, or else a ResNet's convolutions.

    A transformer's activation ranges vary too much for fixed scales, so they are measured in each call. A ResNet's
    are measured once, on `calibration_images` of (size, size, 3).
    """
    model = _fold_constants(content)
    node_names = _find_token_products(model.graph)
    del model.graph.value_info[:]  # The quantizer infers shapes again, and rejects the exporter's symbolic ones.
    # Without VNNI, x86 sums pairs of products in 16 bits. Weights of 7 bits cannot overflow that.
    options = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}
    with TemporaryDirectory() as temporary_directory, _suppress_tool_output():
        path = Path(temporary_directory, "model.onnx")
        onnx.save(model, path)
        if node_names:
            quantization.quantize_dynamic(path, path, ["MatMul"], nodes_to_quantize=node_names, **options)
        else:
            reader = _CalibrationReader(calibration_images)
            activation_type = quantization.QuantType.QUInt8
            quantization.quantize_static(
                path, path, reader, op_types_to_quantize=["Conv", "Relu"], activation_type=activation_type, **options
            )
        return path.read_bytes()


def _fold_constants(content: bytes) -> onnx.ModelProto:
    """Compute in fp32 what does not depend on the image: the high-pass matrices, and reshaped or fused weights."""
    model = onnx.load_from_string(content)
    return optimizer.optimize(model, input_size_limit=sys.maxsize, output_size_limit=sys.maxsize)


def _find_token_products(graph: onnx.GraphProto) -> list[str]:
    """Return the names of the nodes that multiply tokens by a weight matrix, except narrow ones."""
    weight_shapes = {weight.name: list(weight.dims) for weight in graph.initializer}
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info}
    node_names = []
    for node in graph.node:
        if node.op_type == "MatMul" and ranks.get(node.input[0]) == _TOKEN_RANK:
            weight_shape = weight_shapes.get(node.input[1], [])
            if len(weight_shape) == 2 and min(weight_shape) >= _MIN_QUANTIZED_WIDTH:
                node_names.append(node.name)
    return node_names


class _CalibrationReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Iterable[UInt8Array]) -> None:
        self._inputs = ({INPUT_NAME: image[None]} for image in images)

    def get_next(self) -> dict[str, UInt8Array] | None:
        return next(self._inputs, None)


@contextmanager
def _suppress_tool_output() -> Iterator[None]:
    """The tools log advice to the root logger, and warn about each small value that they round."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
