"""Runs exported models in ONNX Runtime, without torch."""

from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.errors import InputError
from lowlevel_seg.storage.files import validate_format_version
from lowlevel_seg.system import count_usable_cores
from lowlevel_seg.task_types import create_task_type

INPUT_NAME = "photo"
OUTPUT_NAME = "probability"


class OnnxEngine:
    """An `Engine` that runs an ONNX export on the CPU."""

    def __init__(self, path: Path, device: str = "auto") -> None:
        if device not in ("auto", "cpu"):
            raise InputError(f"{path} runs on the CPU here, so device={device} would be ignored. Remove it.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = count_usable_cores()
        options.log_severity_level = 4  # fatal errors only
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Image decoding uses the idle time.
        try:
            self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
            metadata = self.session.get_modelmeta().custom_metadata_map
            version = metadata["format_version"]
            self.task = metadata["task"]
            self.size = int(metadata["size"])
            self.threshold = float(metadata["threshold"]) if "threshold" in metadata else None
            classes = ClassConfig.model_validate_json(metadata["classes"]) if "classes" in metadata else None
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{path} is missing, damaged, or not our export. Export it again.") from error
        validate_format_version(version, path)
        self.task_type = create_task_type(classes)

    def __call__(self, images: UInt8Array) -> NDArray[Any]:
        return self.session.run([OUTPUT_NAME], {INPUT_NAME: images})[0]
