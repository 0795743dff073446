"""What every export format is read into: images with annotations, by split, and the names of the labels."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.io.images import UInt8Array

Color = tuple[int, int, int]
#: (width, height) in pixels.
ImageSize = tuple[int, int]

#: The label of the pixels that no shape covers.
BACKGROUND = "background"
#: The label of the pixels that the loss and the metrics leave out.
VOID = "__ignore__"


def normalize_label(label: str) -> str:
    """Return `label` in NFC without surrounding whitespace, and `BACKGROUND` for any spelling of that."""
    label = unicodedata.normalize("NFC", label).strip()
    return BACKGROUND if label.strip("_").casefold() == BACKGROUND else label


@dataclass(frozen=True)
class LabelMapping:
    """Maps an export's labels to the ids of a task: `ids` for the selected labels, and `default_id` for the others."""

    ids: Mapping[str, int]
    default_id: int

    def get_id(self, label: str) -> int:
        """Return the id of `label`, which is `IGNORE_INDEX` for `VOID`."""
        return IGNORE_INDEX if label == VOID else self.ids.get(label, self.default_id)


class Annotation(Protocol):
    """The labeled regions of one image."""

    @property
    def path(self) -> Path:
        """The file that holds the regions."""

    @property
    def encoding(self) -> str:
        """How that file stores them."""

    @property
    def size(self) -> ImageSize | None:
        """The image size that the file states, if any."""

    @property
    def ignores_exif(self) -> bool | None:
        """Whether coordinates refer to the image's stored pixels. None if the format does not specify it."""

    def compute_digest(self) -> str:
        """Hash the regions and their labels, and nothing that belongs to another image."""

    def rasterize(self, size: ImageSize, mapping: LabelMapping) -> UInt8Array:
        """Return writable, contiguous ids (H, W) for an image of `size`. A mask file keeps its own resolution."""


class AnnotatedImage(NamedTuple):
    """An image with its regions, or with a plain mask file, or with None if it is a negative."""

    path: Path
    annotation: Annotation | Path | None


@dataclass(frozen=True)
class ExportSplit:
    """The images of one split, and the file or directory that lists them."""

    source: Path
    images: list[AnnotatedImage] = field(default_factory=list)
    excluded_files: Mapping[str, Sequence[Path]] = field(default_factory=dict)  # by reason


@dataclass(frozen=True)
class Export:
    """An indexed export. No image or mask has been decoded.

    Attributes:
        format_name: The format, as `check` reports it.
        splits: Keyed `train`, `validation` and `test`, or else `UNSPLIT`.
        labels: The color of each label, if it has one, in the export's order. Empty if the masks are plain.
        used_labels: The labels that have a region, where that is known without decoding.
    """

    format_name: str
    splits: Mapping[str, ExportSplit]
    labels: Mapping[str, Color | None] = field(default_factory=dict)
    used_labels: frozenset[str] = frozenset()
