"""Reads a multi-class mask, stored as class ids or as class colors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.config.schema import ClassConfig
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.data.io.binary_masks import Mask
from lowlevel_seg.data.io.bit_depth import scale_to_8_bits
from lowlevel_seg.data.io.decoding import read_header, read_label_pixels
from lowlevel_seg.data.io.images import drop_alpha
from lowlevel_seg.errors import InputError, format_truncated_list

# Results store these strings, so their wording and spelling are fixed.
_ID_ENCODING = "ids"
_PALETTE_ID_ENCODING = "palette ids"
_COLOR_ENCODING = "colours"

_BLACK = 0x000000


def read_class_mask(path: Path, classes: ClassConfig) -> Mask:
    """Read a mask of the given classes.

    Args:
        path: The mask file.
        classes: The class names, their colors if any, and the id that marks unlabelled pixels.

    Returns:
        A mask with uint8 class ids (H, W), which are `IGNORE_INDEX` where the file has `classes.ignore`.

    Raises:
        InputError: The file is unreadable, lossy or binary, or has an id or a color that belongs to no class.
    """
    validate_lossless(path)
    class_ids, encoding = _decode_class_ids(read_label_pixels(path).pixels, classes, path)
    unique_ids = list_unique_values(class_ids)
    if unique_ids == [0, 255] and encoding != _COLOR_ENCODING:
        raise InputError(
            f"{path} holds only 0 and 255, like a binary mask. Save class ids (0, 1, 2, ...), or use a binary task. "
            "If 255 does mean unlabelled here, give such pixels another id and set task.classes.ignore."
        )
    class_count = len(classes.names)
    ignore_id = IGNORE_INDEX if encoding == _COLOR_ENCODING else classes.ignore
    unknown_ids = [label for label in unique_ids if label != ignore_id and label not in range(class_count)]
    if unknown_ids:
        ignore_clause = "" if ignore_id is None else f" and {ignore_id} is ignored"
        raise InputError(
            f"{path} holds the ids {format_truncated_list(unknown_ids, 5)}, but the classes are 0 to {class_count - 1}"
            f"{ignore_clause}. Set task.classes.names or task.classes.ignore."
        )
    return Mask(np.where(class_ids == ignore_id, np.uint8(IGNORE_INDEX), class_ids.astype(np.uint8)), encoding)


def validate_lossless(path: Path) -> None:
    """Raise `InputError` if the mask at `path` has lossy compression."""
    if read_header(path).is_lossy:
        raise InputError(f"{path} has lossy compression like JPEG, which changes class ids. Save the original as PNG.")


def list_unique_values(values: NDArray[Any]) -> list[Any]:
    """List the distinct values in ascending order."""
    if values.dtype in (np.uint8, np.uint16):  # bincount is ten times as fast as the sort in np.unique
        return np.flatnonzero(np.bincount(values.ravel())).tolist()
    return np.unique(values).tolist()


def _decode_class_ids(
    decoded: Image.Image | NDArray[Any], classes: ClassConfig, path: Path
) -> tuple[NDArray[Any], str]:
    """Return the unvalidated class ids (H, W) and their encoding."""
    if isinstance(decoded, np.ndarray):
        values = drop_alpha(decoded)
        if values.ndim == 2:
            return values, _ID_ENCODING
        is_8_bit = values.dtype.kind != "f" and values.max() <= 255
        decoded = Image.fromarray(scale_to_8_bits(values, 8 if is_8_bit else None, path))
    if decoded.mode == "L":
        return np.asarray(decoded), _ID_ENCODING
    return _decode_color_or_palette(decoded, classes, path)


def _decode_color_or_palette(image: Image.Image, classes: ClassConfig, path: Path) -> tuple[NDArray[Any], str]:
    """Return the ids (H, W) from the class colors, the palette indices or the gray values, and their encoding."""
    rgba = np.asarray(image.convert("RGBA"))
    colors = np.where(rgba[..., 3] > 0, pack_rgb(rgba), _BLACK)
    unique_colors = list_unique_values(colors)
    color_to_id = _build_color_table(classes)
    unknown_colors = [color for color in unique_colors if color not in color_to_id]
    unique_color_ids = np.array([color_to_id.get(color, IGNORE_INDEX) for color in unique_colors], np.uint8)
    ids_from_colors = unique_color_ids[np.searchsorted(unique_colors, colors)]

    palette = _get_packed_palette(image)
    has_class_color = image.mode != "1" and any(color != _BLACK and color in color_to_id for color in unique_colors)
    if has_class_color and not unknown_colors and all(color in color_to_id for color in palette):
        return ids_from_colors, _COLOR_ENCODING
    # PNG optimizers convert a gray image to a gray palette, whose indices are not class ids.
    has_gray_palette = any(palette) and _are_all_gray(palette)
    if palette and not has_gray_palette:
        palette_indices = np.asarray(image)
        is_class = ids_from_colors != IGNORE_INDEX
        if (palette_indices[is_class] == ids_from_colors[is_class]).all():
            return palette_indices, _PALETTE_ID_ENCODING
        if not unknown_colors:
            raise InputError(
                f"{path}: its palette indices and its colors give different classes. Save it as gray or RGB."
            )
    if unique_colors == [_BLACK] and classes.colours and image.mode in ("RGB", "RGBA"):  # not the gray id 0
        return ids_from_colors, _COLOR_ENCODING
    if _are_all_gray(unique_colors):
        return rgba[..., 0], _ID_ENCODING
    hex_colors = format_truncated_list([f"#{color:06x}" for color in unknown_colors], 3)
    raise InputError(f"{path} has colors of no class ({hex_colors}). List them in task.classes.colours, or save ids.")


def _build_color_table(classes: ClassConfig) -> dict[int, int]:
    """Map each packed color to its class id. Black is ignored unless a class has that color."""
    color_to_id = {_BLACK: IGNORE_INDEX}
    for class_id, rgb in enumerate(classes.colours or ()):
        color_to_id[int(pack_rgb(np.array(rgb)))] = class_id
    return color_to_id


def _get_packed_palette(image: Image.Image) -> list[int]:
    if image.mode != "P":
        return []
    return pack_rgb(np.reshape(image.getpalette() or (), (-1, 3))).tolist()


def pack_rgb(colors: NDArray[Any]) -> NDArray[np.int32]:
    """Pack the last axis of `colors` into 0xRRGGBB integers."""
    return colors[..., :3].astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)


def _are_all_gray(packed_colors: Sequence[int]) -> bool:
    return all(color == (color & 255) * 0x010101 for color in packed_colors)
