"""Exports a model as one ONNX graph: normalization, cue, backbone, tuner, decoder, and sigmoid or softmax."""

import logging
import warnings

import torch
from torch import Tensor, nn

from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.onnx_engine import INPUT_NAME, OUTPUT_NAME
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.models import Segmenter
from lowlevel_seg.storage.files import FORMAT_VERSION
from lowlevel_seg.task_types import TaskType

_MAX_BYTES = 2 * 10**9  # protobuf's limit on one file


class _ProbabilityModel(nn.Module):
    def __init__(self, segmenter: Segmenter, task_type: TaskType) -> None:
        super().__init__()
        self.segmenter = segmenter
        self.task_type = task_type

    def forward(self, images: Tensor) -> Tensor:
        return self.task_type.activate(self.segmenter(images.permute(0, 3, 1, 2)))


def export_onnx(engine: TorchEngine) -> bytes:
    """Serialize a graph that maps uint8 `photo` (B, size, size, 3) to `probability` as `engine` does, for any B."""
    if sum(tensor.nbytes for tensor in engine.segmenter.state_dict().values()) > _MAX_BYTES:
        raise InputError("This model has over 2 GB of weights, more than one ONNX file holds. Use a smaller backbone.")
    for name in ("torch.onnx", "onnxscript"):
        logging.getLogger(name).setLevel(logging.ERROR)
    example = torch.zeros(2, engine.size, engine.size, 3, dtype=torch.uint8)  # Size 1 would be traced as fixed.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            _ProbabilityModel(engine.segmenter, engine.task_type).eval(),
            (example,),
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # They hold stack traces with local paths.
    program.model.metadata_props.update(format_version=str(FORMAT_VERSION), task=engine.task, size=str(engine.size))
    if engine.task_type.classes:
        program.model.metadata_props["classes"] = engine.task_type.classes.model_dump_json()
    if engine.threshold is not None:
        program.model.metadata_props["threshold"] = str(engine.threshold)
    return program.model_proto.SerializeToString()
