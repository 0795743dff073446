"""Recognizes a subcommand's outputs by their content, only for files that have no ownership record.

Release 0.4.0 wrote no records, a copied directory may lack them, and other processes append to a sweep's logs. This
is the only module that parses the text of generated files, such as the report's HTML.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path

from safetensors import SafetensorError, safe_open

_HEADER_BYTES = 65_536
_SCORE_COLUMNS = rb'(,(standard|paper)/[^,\r\n]+|,"(standard|paper)/([^"]|"")+")+\r\n'
_REPORT_TITLE = b"<title>lowlevel_seg report</title>"
_REPORT_TABLE_HEADERS = {
    ".md": rb"## .+\n\n.+\n\n\| (Method|Tuner|Experiment|Scored on) \|",
    ".tex": rb"\\begin\{table\*\}\n\\centering\n\\caption\{.+\n(\\label\{.+\n\\footnotesize.*\n)?\\begin\{adjustbox\}",
    ".csv": (
        rb"(method,dataset,metric,paper|tuner,dataset,protocol,metric|dataset,row,metric),ours,"
        rb"|experiment,(baseline,)?dataset,protocol,metric,"
    ),
}


def matches_output_format(subcommand: str, path: Path) -> bool:
    """Return whether the regular file at `path` has the content of one of `subcommand`'s outputs."""
    return _RECOGNIZERS[subcommand](path)


def _is_train_output(path: Path) -> bool:
    if path.name == "id":
        return _is_run_directory(path.parent.parent) and _starts_with(path, rb"[0-9a-f]{16}\Z")
    if not _is_run_directory(path.parent):
        return False
    match path.name:
        case "config.yaml" | "last.ckpt":  # resuming rejects another program's checkpoint before it saves one
            return True
        case "log.csv":
            return _starts_with(path, rb"epoch,lr,loss,seconds[,\r]")
        case "model.safetensors":
            return bool(_read_training_digests(path))
        case "per_image.csv":
            return _starts_with(path, rb"dataset,image" + _SCORE_COLUMNS)
        case "result.json":
            return _has_json_keys(path, "scores", "parameters")
    return _is_generated_png(path)


def _is_evaluate_output(path: Path) -> bool:
    if _is_run_directory(path.parent):
        return False
    if path.suffix == ".csv":
        return _starts_with(path, rb"dataset,(row,)?image" + _SCORE_COLUMNS)
    return _is_generated_png(path) or _has_json_keys(path, "scores", "model")


def _is_predict_output(path: Path) -> bool:
    return _starts_with(path, rb"photo,model,foreground_share,peak\r\n")


def _is_score_output(path: Path) -> bool:
    if path.suffix == ".csv":
        return _starts_with(path, rb"method,image" + _SCORE_COLUMNS)
    return _is_generated_png(path) or _has_json_keys(path, "methods", "differences")


def _is_check_output(path: Path) -> bool:
    return _is_generated_png(path) or _has_json_keys(path, "sets", "duplicates")


def _is_report_output(path: Path) -> bool:
    index_path = path.with_name("index.html")
    html = index_path.read_bytes() if index_path.is_file() else b""
    if _REPORT_TITLE not in html:
        return False
    if path == index_path:
        return True
    is_listed = f'<h2 id="{path.stem}">'.encode(errors="replace") in html
    return is_listed and _starts_with(path, _REPORT_TABLE_HEADERS[path.suffix])


def _is_convert_output(path: Path) -> bool:
    return _read_training_digests(path) == []


def _is_export_output(path: Path) -> bool:
    import onnx  # slow to import, and only export needs it
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        return False
    keys = {entry.key for entry in model.metadata_props}
    return model.producer_name == "pytorch" and keys >= {"format_version", "task", "size"}


def _is_sweep_log(path: Path) -> bool:
    return _starts_with(path, rb"\Z|\n\$ .+ -m lowlevel_seg\.train ")  # empty if killed before the first line


def _is_run_directory(directory: Path) -> bool:
    config_path = directory / "config.yaml"
    return config_path.is_file() and _starts_with(config_path, rb"format_version: \d+\nidentity: ")


def _is_generated_png(path: Path) -> bool:
    """Match the PNG signature, the header chunk, and the 21-byte text chunk that `write_png` adds."""
    return _starts_with(path, rb"(?s)\x89PNG.{29}\0\0\0\x15tEXtSoftware\0lowlevel_seg")


def _starts_with(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file:
        return re.match(pattern, file.read(_HEADER_BYTES)) is not None


def _has_json_keys(path: Path, *keys: str) -> bool:
    if not _starts_with(path, rb'\{\n  "format_version": 1,'):
        return False
    try:
        return json.loads(path.read_bytes()).keys() >= set(keys)
    except ValueError:
        return False


def _read_training_digests(path: Path) -> list[str] | None:
    """Return a model file's `trained_on`, which is empty for a converted model, or None for any other file."""
    try:
        with safe_open(path, "numpy") as file:
            return json.loads(file.metadata()["lowlevel_seg"])["trained_on"]
    except (SafetensorError, KeyError, TypeError, ValueError):
        return None


_RECOGNIZERS: dict[str, Callable[[Path], bool]] = {
    "train": _is_train_output,
    "evaluate": _is_evaluate_output,
    "predict": _is_predict_output,
    "score": _is_score_output,
    "check": _is_check_output,
    "report": _is_report_output,
    "convert": _is_convert_output,
    "export": _is_export_output,
    "sweep": _is_sweep_log,
}
