"""Device selection, and diagnosis of unusable GPUs."""

import warnings

import torch

from lowlevel_seg.errors import InputError

_INSTALL_URL = "https://pytorch.org/get-started/locally/"


def choose_device(device: str) -> str:
    """Resolve `device=auto`, and check that the device can run a kernel."""
    if device == "auto":
        return detect_device_type("device=cpu")
    try:
        is_cuda = torch.device(device).type == "cuda"
        if not is_cuda or find_usable_gpu("device=cpu"):
            torch.empty(0, device=device)
            return device
    except (RuntimeError, AssertionError, ImportError):
        pass
    raise InputError(f"device={device} is not available. Try auto, cpu, cuda or mps.")


def detect_device_type(cpu_override: str) -> str:
    """Return the first of "cuda", "mps" and "cpu" that is available. `cpu_override` is as for `find_usable_gpu`."""
    if find_usable_gpu(cpu_override):
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def find_usable_gpu(cpu_override: str) -> bool:
    """Return whether there is a CUDA GPU.

    Raises:
        InputError: If there is one, but this build of torch cannot use it. The message recommends `cpu_override`.
    """
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        is_available = torch.cuda.is_available()
        cause = _find_architecture_mismatch() if is_available else None
    for warning in caught_warnings:
        if "driver on your system is too old" in str(warning.message):
            cause = f"the NVIDIA driver is too old for CUDA {torch.version.cuda}"
    if cause:
        raise InputError(
            f"torch {torch.__version__} cannot use this machine's GPU: {cause}.\n"
            f"Install a build of torch for an older CUDA version ({_INSTALL_URL}), or set {cpu_override}."
        )
    return is_available


def _find_architecture_mismatch() -> str | None:
    architectures = [name.removeprefix("sm_") for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    min_capability = min((int(architecture.rstrip("af")) for architecture in architectures), default=0)
    major, minor = torch.cuda.get_device_capability()
    if 10 * major + minor >= min_capability:
        return None
    name = torch.cuda.get_device_name()
    return f"{name} has compute capability {major}.{minor}, expected at least {min_capability / 10}"
