"""Recognizes a model's Hugging Face hub id, `OWNER/NAME` or `OWNER/NAME@REVISION`, and downloads its files."""

import os
import re
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import hf_hub_download

from lowlevel_seg.errors import InputError
from lowlevel_seg.models.backbones.weights import get_http_status, is_hub_id

_REVISION = re.compile(r"\w[\w./-]*")
_DEFAULT_RUNS_DIRECTORY = "outputs"  # Never an owner, so that a command run from the wrong directory sends nothing.


class HubModel(NamedTuple):
    """A model repository, at a branch, tag or commit, or at its default branch."""

    repository: str
    revision: str | None

    def __str__(self) -> str:
        return f"{self.repository}@{self.revision}" if self.revision else self.repository

    def download_file(self, file_name: str) -> Path:
        """Return the file's path in the hub cache, whose copy is used if it is current or the hub is unreachable."""
        try:
            return Path(hf_hub_download(self.repository, file_name, revision=self.revision))
        except Exception as error:  # The hub client's errors have no common base class with its transport's.
            reason = _describe_download_error(error, file_name)
            raise InputError(f"There is no model at the local path {self}, and {reason}") from error


def parse_hub_model(location: str | os.PathLike[str]) -> HubModel | None:
    """Return the hub model that `location` names, or None if it is a local path, even a mistyped one."""
    text = os.fspath(location).replace(os.sep, "/")
    repository, separator, revision = text.partition("@")
    owner = repository.partition("/")[0]
    if owner == _DEFAULT_RUNS_DIRECTORY or os.path.islink(owner) or os.path.isdir(owner):
        return None
    if not is_hub_id(repository) or (separator and not _REVISION.fullmatch(revision)):
        return None
    return HubModel(repository, revision or None)


def format_model_location(location: Path) -> str:
    """Return a hub id unchanged, and a local path as an absolute one."""
    return str(parse_hub_model(location) or location.absolute())


def _describe_download_error(error: Exception, file_name: str) -> str:
    status = get_http_status(error)
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):  # The hub also answers 401 for a missing repository.
        return f"the Hugging Face hub denied access to that id (HTTP {status}). Check the path or id, and HF_TOKEN."
    if status == HTTPStatus.NOT_FOUND:
        return f"the Hugging Face hub has no {file_name} at that id (HTTP {status}). Check the path, id and revision."
    reason = f"HTTP {status}" if status else type(error.__cause__ or error).__name__
    return f"that id could not be fetched from the Hugging Face hub ({reason}). Check the path or id, and the network."
