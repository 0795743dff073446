"""Configures the C allocator. Only the command line calls this: importing a library must not alter the process."""

import ctypes
import platform

# Parameter numbers of `mallopt`, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def disable_malloc_trimming() -> None:
    """Stop glibc from returning large freed blocks to the kernel, which causes page faults in every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
