"""Reads a mask file whose values or colors an export's label table names."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.annotations.base import VOID, AnnotatedImage, Color, ExportSplit, ImageSize, LabelMapping
from lowlevel_seg.data.io.class_masks import list_unique_values, pack_rgb, validate_lossless
from lowlevel_seg.data.io.decoding import read_label_pixels
from lowlevel_seg.data.io.images import UInt8Array, drop_alpha
from lowlevel_seg.data.io.pairing import Pairing
from lowlevel_seg.data.io.void import VOID_COLOR
from lowlevel_seg.data.sources.directory import list_unpaired_files
from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.file_digests import hash_bytes, hash_file


@dataclass(frozen=True)
class LabelTable:
    """The labels that the file at `path` gives to mask values and to colors."""

    path: Path
    labels_by_value: Mapping[int, str]
    labels_by_color: Mapping[Color, str]

    @property
    def labels(self) -> dict[str, Color | None]:
        """The color of each label, in the order of the values."""
        colors = {label: color for color, label in self.labels_by_color.items()}
        return {label: colors.get(label) for _, label in sorted(self.labels_by_value.items())}


@dataclass(frozen=True)
class MaskFileAnnotation:
    """An `Annotation` that is a gray, palette or RGB mask. The value 255 and VOC's void color are void."""

    path: Path
    table: LabelTable
    encoding = "label values or colors"
    size = None
    ignores_exif = None

    def compute_digest(self) -> str:
        table = [sorted(self.table.labels_by_value.items()), sorted(self.table.labels_by_color.items())]
        return hash_bytes(ascii([hash_file(self.path), table]).encode())

    def rasterize(self, size: ImageSize, mapping: LabelMapping) -> UInt8Array:
        validate_lossless(self.path)
        keys, is_color = self._decode_keys()
        labels = self._get_labels_by_packed_color() if is_color else {IGNORE_INDEX: VOID, **self.table.labels_by_value}
        unique_keys = list_unique_values(keys)
        unknown_keys = [f"#{key:06x}" if is_color else key for key in unique_keys if key not in labels]
        if unknown_keys:
            raise InputError(
                f"{self.path} has the {'colors' if is_color else 'values'} {format_truncated_list(unknown_keys, 5)}, "
                f"which {self.table.path} does not list. Add them there, or export the masks again."
            )
        ids = np.empty(keys.shape, np.uint8)
        for key in unique_keys:
            ids[keys == key] = mapping.get_id(labels[key])
        return ids

    def _get_labels_by_packed_color(self) -> dict[int, str]:
        labels_by_color = {VOID_COLOR: VOID, **self.table.labels_by_color}
        return {int(pack_rgb(np.array(color))): label for color, label in labels_by_color.items()}

    def _decode_keys(self) -> tuple[NDArray[Any], bool]:
        """Return the values or the packed colors (H, W) that identify the labels, and whether they are colors."""
        decoded = read_label_pixels(self.path).pixels
        if isinstance(decoded, Image.Image) and decoded.mode in ("L", "1"):
            return np.asarray(decoded).astype(np.uint8), False
        is_palette = isinstance(decoded, Image.Image) and decoded.mode == "P"
        if isinstance(decoded, Image.Image) and is_palette and not any(decoded.getpalette() or ()):
            return np.asarray(decoded), False
        pixels = drop_alpha(decoded) if isinstance(decoded, np.ndarray) else np.asarray(decoded.convert("RGBA"))
        if pixels.ndim == 2:
            return pixels, False
        colors = pack_rgb(pixels)
        if self.table.labels_by_color and np.isin(colors, list(self._get_labels_by_packed_color())).all():
            return colors, True
        if (pixels[..., 1:3] == pixels[..., :1]).all():  # PNG optimizers store gray values as a gray palette.
            return pixels[..., 0], False
        return (np.asarray(decoded), False) if is_palette else (colors, True)


def create_mask_split(source: Path, pairing: Pairing, table: LabelTable | None) -> ExportSplit:
    """Create the split of paired images and masks. Without a `table`, the masks are plain."""
    if not pairing.pairs:
        raise InputError(f"No image of {source} has a mask. Export the images and their masks together.")
    images = [
        AnnotatedImage(image.path, MaskFileAnnotation(mask.path, table) if table else mask.path)
        for image, mask in pairing.pairs
    ]
    return ExportSplit(source, images, list_unpaired_files(pairing))
