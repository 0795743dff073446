"""Writes the regions of any number of images as one COCO file, without holding them in memory."""

import json
import mmap
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, cast

from lowlevel_seg.inference.engine import Engine
from lowlevel_seg.inference.regions import CocoEncoder, ImageRegions
from lowlevel_seg.storage.files import write_bytes


class RegionsFile:
    """Serializes the document of `build_coco_document` to a temporary file, with one entry per line."""

    def __init__(self, temporary_file: IO[bytes], class_names: Iterable[str]) -> None:
        self._file = temporary_file
        self._encoder = CocoEncoder(class_names)
        self._image_entries: list[dict[str, Any]] = []
        header = json.dumps(self._encoder.create_header()).removesuffix("}")
        self._file.write(f'{header},\n"annotations": ['.encode())

    def add_image(self, image: ImageRegions) -> None:
        """Append an image and its regions."""
        image_entry, annotations = self._encoder.encode_image(image)
        self._image_entries.append(image_entry)
        self._write_entries(annotations)

    def save(self, path: Path) -> None:
        """Finish the document, and write it to `path` atomically."""
        self._file.write(b'\n],\n"images": [')
        self._write_entries(self._image_entries)
        self._file.write(b"\n]}\n")
        self._file.flush()
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            write_bytes(path, cast(bytes, content))

    def _write_entries(self, entries: Iterable[Mapping[str, Any]]) -> None:
        for entry in entries:
            separator = "\n" if entry["id"] == 1 else ",\n"
            self._file.write((separator + json.dumps(entry, separators=(",", ":"))).encode())


@contextmanager
def open_regions_file(path: Path | None, class_names: Iterable[str]) -> Iterator[RegionsFile | None]:
    """Yield a `RegionsFile` that is saved to `path` unless an exception occurs, or None if `path` is None."""
    if path is None:
        yield None
        return
    with TemporaryFile() as temporary_file:
        regions_file = RegionsFile(temporary_file, class_names)
        yield regions_file
        regions_file.save(path)


def create_category_names(engines: Mapping[str, Engine]) -> dict[tuple[str, int], str]:
    """Name each (model name, class ID). With several models, a name is `MODEL/CLASS`."""
    return {
        (model_name, class_id): f"{model_name}/{class_name}" if len(engines) > 1 else class_name
        for model_name, engine in engines.items()
        for class_id, class_name in engine.task_type.region_classes.items()
    }


def create_file_names(image_paths: Sequence[Path], source: Path, regions_path: Path) -> dict[Path, str]:
    """Name each image relative to the directory of `regions_path` if all are below it, and otherwise to `source`."""
    for normalize in (os.path.abspath, os.path.realpath):  # Either directory may be given through a symbolic link.
        directory = normalize(regions_path.parent)
        with suppress(ValueError):
            return {
                path: Path(normalize(path.parent), path.name).relative_to(directory).as_posix() for path in image_paths
            }
    input_directory = source if source.is_dir() else source.parent
    return {path: path.relative_to(input_directory).as_posix() for path in image_paths}
