"""Finds, reads and fingerprints pretrained weights."""

import hashlib
import re
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor

from lowlevel_seg.errors import InputError

RANDOM = "random"
_FILE_NAMES = ("model.safetensors", "pytorch_model.bin")
_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(@\w[\w.-]*(/\w[\w.-]*)*)?")  # A revision may be refs/pr/1.
_WEIGHT_SUFFIXES = frozenset(
    {".bin", ".ckpt", ".gz", ".h5", ".npz", ".onnx", ".pickle", ".pkl", ".pt", ".pth", ".safetensors", ".tar", ".zip"}
)
_ZIP_SIGNATURE = b"PK\x03\x04"
_CHUNK_BYTES = 2**20


def is_hub_id(source: str) -> bool:
    """Return whether `source` is OWNER/NAME[@REVISION], and neither an existing path nor a weight file's name."""
    path = Path(source)
    return bool(_HUB_ID.fullmatch(source)) and path.suffix.lower() not in _WEIGHT_SUFFIXES and not path.exists()


def resolve_weights_path(source: str, config_key: str = "backbone.weights") -> Path:
    """Return the weight file for a hub id, a local file, or a directory saved by timm or transformers."""
    if is_hub_id(source):
        return _download_weights(source, config_key)
    path = Path(source)
    for candidate in (path, *(path / name for name in _FILE_NAMES)):
        if candidate.is_file():
            return candidate
    raise InputError(f"No weights at {path}. Set {config_key}=FILE to a hub id or a local file.")


def _download_weights(hub_id: str, config_key: str) -> Path:
    repository, _, revision = hub_id.partition("@")
    # The cache comes first, so that a run with no network neither waits nor fails.
    for name in _FILE_NAMES:
        cached_path = try_to_load_from_cache(repository, name, revision=revision or None)
        if isinstance(cached_path, str):
            return Path(cached_path)
    for name in _FILE_NAMES:
        try:
            return Path(hf_hub_download(repository, name, revision=revision or None))
        except Exception as error:  # The hub client's errors have no common base class with its transport's.
            cause = error
            if get_http_status(error) != HTTPStatus.NOT_FOUND:
                break
    url = f"https://huggingface.co/{repository}"
    status = get_http_status(cause)
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise InputError(
            f"The Hugging Face hub denied access to {hub_id} (HTTP {status}).\n"
            f"Check the id, your access at {url}, HF_TOKEN and any proxy, or set {config_key}=FILE to a local file."
        ) from cause
    reason = f"HTTP {status}" if status else type(cause.__cause__ or cause).__name__
    raise InputError(
        f"Could not fetch {hub_id} from the Hugging Face hub ({reason}).\n"
        f"Download its weights from {url} and set {config_key}=FILE."
    ) from cause


def get_http_status(error: BaseException | None) -> int | None:
    """Search the chain of causes, since the hub client raises most HTTP errors as a cache miss."""
    while error is not None:
        response = getattr(error, "response", None)
        if response is not None:
            return int(response.status_code)
        error = error.__cause__
    return None


def load_torch_file(path: Path) -> Any:
    """Load a `torch.save` file without running code, after checking the CRCs that `torch.load` ignores.

    Raises:
        zipfile.BadZipFile: If a record does not match its CRC.
    """
    with path.open("rb") as file:
        is_archive = file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE  # Before 1.6, PyTorch wrote plain pickles.
    if is_archive:
        _verify_archive(path)
    return torch.load(path, "cpu", weights_only=True)


def _verify_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if entry.CRC == 0:  # written under torch.serialization.set_crc32_options(False)
                continue
            with archive.open(entry) as record:
                while record.read(_CHUNK_BYTES):  # zipfile compares the CRC at the end of the record
                    pass


def read_state_dict(path: Path, config_key: str = "backbone.weights") -> dict[str, Tensor]:
    """Read a state dict without running code from the file. Nested mappings get dotted keys."""
    try:
        with warnings.catch_warnings(action="ignore"):  # torch warns about a foreign pickle before rejecting it.
            is_safetensors = path.suffix == ".safetensors"
            checkpoint: Any = load_file(path) if is_safetensors else load_torch_file(path)
        return _flatten_state_dict(checkpoint.get("state_dict", checkpoint.get("model", checkpoint)))
    except Exception as error:  # A corrupt archive or pickle can raise almost any exception.
        is_missing = isinstance(error, FileNotFoundError)
        reason = "does not exist" if is_missing else "is damaged, or contains objects other than tensors"
        raise InputError(f"{path} {reason}. Download it again, or set {config_key}=FILE to another file.") from error


def _flatten_state_dict(checkpoint: Mapping[str, Any], prefix: str = "") -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for key, value in checkpoint.items():
        if isinstance(value, Mapping):
            tensors |= _flatten_state_dict(value, f"{prefix}{key}.")
        elif isinstance(value, Tensor):
            tensors[f"{prefix}{key}"] = value
    return tensors


def rename_keys(
    state: Mapping[str, Tensor], rules: Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]
) -> dict[str, Tensor]:
    """Apply each (pattern, replacement) to every key, in order."""
    renamed_state = dict(state)
    for pattern, replacement in rules:
        renamed_state = {re.sub(pattern, replacement, key): tensor for key, tensor in renamed_state.items()}
    return renamed_state


def find_mismatched_keys(expected: Mapping[str, Tensor], actual: Mapping[str, Tensor]) -> list[str]:
    """Return the sorted keys that are missing from either state dict, or differ in shape."""
    expected_shapes = {(key, tensor.shape) for key, tensor in expected.items()}
    actual_shapes = {(key, tensor.shape) for key, tensor in actual.items()}
    return sorted({key for key, _ in expected_shapes ^ actual_shapes})


def compute_fingerprint(state: Mapping[str, Tensor]) -> str:
    """Hash the loaded tensors, so that equal weights match in any file format."""
    digest = hashlib.sha256()
    for key in sorted(state):
        digest.update(key.encode())
        digest.update(state[key].flatten().numpy().data)
    return digest.hexdigest()
