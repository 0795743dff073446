"""Generates small images, masks and dataset directories."""

import io
import zlib
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps


def generate_image(seed=0, size=(96, 64)):
    """Generate a low-frequency RGB image, which lossy formats preserve well."""
    color_grid = np.random.default_rng(seed).integers(30, 226, (4, 6, 3), dtype=np.uint8)
    return Image.fromarray(color_grid).resize(size, Image.Resampling.BICUBIC)


def generate_region(size=(96, 64), shift=0):
    """Generate a bool ellipse (H, W). It is off-center, so that every flip and rotation changes it."""
    rows, columns = np.mgrid[: size[1], : size[0]]
    return np.hypot((columns + 0.5 - shift) / size[0] - 0.3, (rows + 0.5) / size[1] - 0.35) < 0.22


def generate_mask(size=(96, 64), shift=0):
    """Return `generate_region` as a 0/255 gray image."""
    return Image.fromarray(generate_region(size, shift)).convert("L")


def save_image(image, path, **options):
    """Save `image`, creating the directories of `path`, and return the path."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if Path(path).suffix.lower() == ".heic":  # pi_heif, the run-time dependency, has no encoder
        pillow_heif.from_pillow(image).save(path, **options)
    else:
        image.save(path, **options)
    return Path(path)


def write_pair(image_path, mask_path, shift=0):
    """Write an image that is seeded by its path, and a binary mask."""
    save_image(generate_image(zlib.crc32(str(image_path).encode())), image_path)
    save_image(generate_mask(shift=shift), mask_path)


def write_dataset_directory(root, count, prefix=""):
    """Write `count` distinct pairs to `images/` and `masks/` in `root`, and return `root`."""
    for index in range(count):
        write_pair(f"{root}/images/{prefix}{index}.jpg", f"{root}/masks/{prefix}{index}.png", index)
    return Path(root)


@cache
def _encode_stub_png():
    buffer = io.BytesIO()
    generate_mask((8, 8)).save(buffer, "PNG")
    return buffer.getvalue()


def write_stub_files(root, names):
    """Write the same 8x8 mask under each name, for tests that depend only on file names."""
    paths = [Path(root, name) for name in names]
    for directory in {path.parent for path in paths}:
        directory.mkdir(parents=True, exist_ok=True)
    for path in paths:
        path.write_bytes(_encode_stub_png())


def write_cuhk(root):
    """Write two training pairs and two test pairs in the CUHK layout, under their published names."""
    for name in ("out_of_focus0001", "out_of_focus0002", "out_of_focus0037", "out_of_focus0117"):
        write_pair(f"{root}/CUHK/image/{name}.jpg", f"{root}/CUHK/gt/{name}.png")


def generate_labels(size=(96, 64), ignore=255):
    """Generate uint8 ids (H, W) of the classes 0 to 2, with `ignore` in the last three columns."""
    ids = generate_region(size).astype(np.uint8)
    ids[-size[1] // 4 :] = 2
    ids[:, -3:] = ignore
    return ids


def write_multiclass_pair(image_path, mask_path=None, ignore=255, size=(96, 64)):
    """Write an image that is seeded by its path and, if `mask_path` is set, a mask of class ids."""
    save_image(generate_image(zlib.crc32(str(image_path).encode()), size), image_path)
    if mask_path:
        save_image(Image.fromarray(generate_labels(size, ignore)), mask_path)


def write_voc_mask(path, indices, void_color=(224, 224, 192)):
    """Write uint8 `indices` with the VOC palette's background, first label and void entries."""
    image = Image.fromarray(indices)
    image.putpalette([0, 0, 0, 128, 0, 0, *[0] * 3 * 253, *void_color])
    return save_image(image, path)


def scale_to_bit_depth(values, bit_depth):
    """Scale uint8 `values` to the full range of `bit_depth` bits, as uint16."""
    return np.rint(values / 255 * (2**bit_depth - 1)).astype(np.uint16)


def write_image_array(path, values):
    """Write gray or RGB `values` with OpenCV, which unlike Pillow encodes 16-bit color, and return the path."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), values[..., ::-1] if values.ndim == 3 else values)
    return Path(path)


def write_oriented_pair(orientation, size=(96, 64), name="a.jpg", seed=0):
    """Write an image with an EXIF `orientation`, and a 0/1 mask of its stored pixels, to `data/`.

    Returns:
        The image path, the mask path, and the mask (H, W) as Pillow orients it.
    """
    stored_mask = Image.new("L", size)
    stored_mask.paste(1, (36, 4 + seed, 60, 22 + seed))
    alpha = stored_mask.point(lambda value: 255 * value)
    image = Image.composite(Image.new("RGB", size, "white"), generate_image(seed, size), alpha)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image_path = save_image(image, f"data/images/{name}", exif=exif)
    mask_path = save_image(stored_mask, f"data/masks/{name}.png")
    stored_mask.getexif()[ExifTags.Base.Orientation] = orientation
    return image_path, mask_path, np.asarray(ImageOps.exif_transpose(stored_mask))


def generate_void_indices():
    """Generate VOC palette indices (64, 96): a thin object of label 1 inside a void border."""
    indices = np.zeros((64, 96), np.uint8)
    indices[18:27, 2:93] = 255
    indices[21:24, 5:90] = 1
    return indices


def compute_mean_error(actual, expected):
    """Return the mean absolute difference between two images or arrays."""
    return np.abs(np.asarray(actual, float) - np.asarray(expected, float)).mean()
