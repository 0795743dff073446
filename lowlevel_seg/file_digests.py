"""Hashes data files. The jobs of a sweep share a cache, so that each file is read once for the whole sweep."""

import hashlib
import os
from functools import cache
from pathlib import Path

#: Names the cache file. A sweep sets it for its jobs, and deletes the file when it ends.
CACHE_VARIABLE = "LOWLEVEL_SEG_DIGEST_CACHE"
_DIGEST_LENGTH = 16


def hash_bytes(content: bytes) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def describe_file(path: Path) -> str:
    """Return text that changes with the file's content. Unlike the mtime, the ctime cannot be restored."""
    status = path.stat()
    return ascii((os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def hash_file(path: Path) -> str:
    """Return the digest of a file's content, from the sweep's cache if there is one."""
    if cache_path := os.environ.get(CACHE_VARIABLE):
        return _open_cache(cache_path).hash_file(path)
    return hash_bytes(path.read_bytes())


class _DigestCache:
    """A file with one line `KEY DIGEST` per data file, which concurrent processes append to."""

    def __init__(self, path: str) -> None:
        self._file = open(path, "a+b", buffering=0)  # noqa: SIM115 (open until the process exits)
        self._read_offset = 0
        self._digests: dict[str, str] = {}

    def hash_file(self, path: Path) -> str:
        key = hash_bytes(describe_file(path).encode())
        if key not in self._digests:
            self._read_new_lines()
        if key not in self._digests:
            self._digests[key] = hash_bytes(path.read_bytes())
            self._file.write(f"{key} {self._digests[key]}\n".encode())
        return self._digests[key]

    def _read_new_lines(self) -> None:
        self._file.seek(self._read_offset)
        content = self._file.read()
        self._read_offset += len(content)
        for line in content.decode("ascii").splitlines():
            key, _, file_digest = line.partition(" ")
            if len(key) == len(file_digest) == _DIGEST_LENGTH:  # A concurrent write can truncate a line.
                self._digests[key] = file_digest


_open_cache = cache(_DigestCache)
