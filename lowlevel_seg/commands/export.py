"""`export`: writes a model as an ONNX file that agrees with PyTorch, or as a directory for the hub."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from lowlevel_seg.config.schema import ExportConfig
from lowlevel_seg.data.io.images import UInt8Array, read_image
from lowlevel_seg.data.sources.synthetic import generate_sample_set
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.engine import Engine
from lowlevel_seg.inference.export import export_onnx
from lowlevel_seg.inference.export_validation import validate_labels, validate_probabilities
from lowlevel_seg.inference.onnx_engine import INPUT_NAME, OUTPUT_NAME, OnnxEngine
from lowlevel_seg.inference.onnx_precision import convert_to_fp16, convert_to_int8
from lowlevel_seg.inference.output_paths import list_inputs
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.reporting.hub_export import export_hub_directory
from lowlevel_seg.selection import select_evenly_spaced
from lowlevel_seg.storage.files import write_bytes
from lowlevel_seg.storage.model_file import load_model
from lowlevel_seg.storage.ownership import reserve_outputs

logger = logging.getLogger(__name__)

_MAX_CALIBRATION_IMAGES = 100
_SYNTHETIC_IMAGE_COUNT = 3


def run_command(config: ExportConfig) -> None:
    """Export `config.model` to `config.output`."""
    if config.format == "hub":
        export_hub_directory(config)
    else:
        _export_onnx_file(config)


def _export_onnx_file(config: ExportConfig) -> None:
    if config.output.suffix != ".onnx":
        raise InputError(f"output={config.output} should name a .onnx file. For a directory to share, add format=hub.")
    reserve_outputs("export", [config.output])
    segmenter, metadata = load_model(config.model, config.backbone.weights)
    segmenter.merge_tuner()
    reference = TorchEngine.from_metadata(segmenter, metadata)
    calibration_images = _read_calibration_images(config, reference)
    content = export_onnx(reference)
    if config.precision == "fp16":
        content = convert_to_fp16(content)
    elif config.precision == "int8":
        content = convert_to_int8(content, calibration_images)
    with TemporaryDirectory() as temporary_directory:
        temporary_path = Path(temporary_directory, config.output.name)
        write_bytes(temporary_path, content, durable=False)
        exported = OnnxEngine(temporary_path)
    if config.precision == "int8":
        summary = validate_labels(exported, reference, calibration_images)
    else:
        samples = generate_sample_set(metadata.task, "test", _SYNTHETIC_IMAGE_COUNT, 0, metadata.size).samples
        images = np.stack([np.asarray(sample.read_image()) for sample in samples])
        summary = validate_probabilities(exported, reference, images, config.precision)
    write_bytes(config.output, content)
    logger.info("Wrote %s, %s.", config.output, summary)
    size = f"{metadata.size}, {metadata.size}"
    channels = f"{len(metadata.task.class_names)}, " if metadata.task.class_names else ""
    logger.info(f"It maps uint8 RGB `{INPUT_NAME}` (batch, {size}, 3) to `{OUTPUT_NAME}` (batch, {channels}{size}).")


def _read_calibration_images(config: ExportConfig, engine: Engine) -> list[UInt8Array]:
    if config.calibration is None:
        return []
    files = select_evenly_spaced(list_inputs(config.calibration, "calibration"), _MAX_CALIBRATION_IMAGES)
    return [engine.task_type.create_input(read_image(file.path, config.bit_depth), engine.size) for file in files]
