"""Names `predict`'s output files, and verifies that they replace no file of the user's."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from lowlevel_seg.data.io.images import SUFFIXES, UNSUPPORTED_SUFFIXES
from lowlevel_seg.data.io.pairing import ImageFile, list_files
from lowlevel_seg.errors import InputError, format_truncated_list

#: The PNG `Software` text of each image that `predict` writes.
SIGNATURE = "lowlevel_seg predict"
_HEADER_BYTES = 128


def list_inputs(source: Path, config_key: str = "input") -> list[ImageFile]:
    """List the images at `source` under their output names. Images that share a stem keep their extensions."""
    if not source.exists():
        raise InputError(f"{config_key}={source} does not exist. Give an image or a directory of images.")
    if not source.is_dir():
        return [ImageFile(source.stem, source)]
    files = list_files(source, SUFFIXES | UNSUPPORTED_SUFFIXES)  # Decoding reports the unsupported ones by name.
    files = [file for file in files if not _is_generated_image(file.path)]
    if not files:
        raise InputError(f"{config_key}={source} holds no images. Give a directory of images.")
    name_counts = Counter(file.name.casefold() for file in files if file.has_supported_suffix)

    def get_output_name(file: ImageFile) -> str:
        is_unique = file.has_supported_suffix and name_counts[file.name.casefold()] == 1
        return file.name if is_unique else file.name + file.path.suffix

    return [ImageFile(get_output_name(file), file.path) for file in files]


def get_output_path(output_directory: Path, file: ImageFile) -> Path:
    """Return the path of the PNG for `file` in `output_directory`."""
    return output_directory / f"{file.name}.png"


def validate_output_paths(files: Sequence[ImageFile], output_directories: Iterable[Path]) -> None:
    """Raise `InputError` if two outputs collide, or if one would replace a file that `predict` did not write."""
    input_paths = {os.path.realpath(file.path) for file in files}
    files_by_output: dict[str, ImageFile] = {}
    protected_paths = []
    for output_directory in map(Path.resolve, output_directories):
        for file in files:
            output_path = get_output_path(output_directory, file)
            key = str(output_path).casefold()  # The filesystem may be case-insensitive.
            if key in files_by_output:
                raise InputError(
                    f"{output_path} would be written twice, for {files_by_output[key].path} and {file.path}. "
                    "Rename an image, or give each kind of output its own directory."
                )
            files_by_output[key] = file
            if output_path.exists() and (str(output_path) in input_paths or not _is_generated_image(output_path)):
                protected_paths.append(output_path)
    if protected_paths:
        raise InputError(
            f"predict would replace files that are not its earlier outputs: {format_truncated_list(protected_paths, 3)}"
            ". Give another output."
        )


def _is_generated_image(path: Path) -> bool:
    if path.suffix != ".png" or not os.access(path, os.R_OK) or path.is_dir():
        return False
    with path.open("rb") as file:
        return SIGNATURE.encode() in file.read(_HEADER_BYTES)
