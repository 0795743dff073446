"""Combines the `predictions.png` of several results, so that the report needs neither data nor weights."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from PIL import Image

from lowlevel_seg.data.io.images import read_image
from lowlevel_seg.reporting.columns import ScoreColumn
from lowlevel_seg.reporting.differences import ImageDifference
from lowlevel_seg.reporting.method_comparisons import MethodComparison
from lowlevel_seg.reporting.methods import Method
from lowlevel_seg.reporting.table import format_metric_name, format_value

_JPEG_QUALITY = 85
_DIFFERING_EXAMPLE_COUNT = 3  # per method


class GalleryColumn(NamedTuple):
    """A crop of a `predictions.png`."""

    heading: str
    subheading: str
    jpeg: bytes


#: Images and their masks, followed by each method's predictions for them.
Gallery = list[GalleryColumn]


def build_galleries(comparison: MethodComparison) -> list[Gallery]:
    """Build one gallery for each list of image digests, from the `examples` manifest of each first seed."""
    galleries: dict[tuple[str, ...], Gallery] = {}
    for method in comparison.plotted_methods:
        experiment = method.experiment
        if experiment is None or not experiment.runs[0].directory.predictions_path.exists():
            continue
        image_grid = read_image(experiment.runs[0].directory.predictions_path)
        manifest = experiment.result["examples"]
        boxes = manifest["columns"]
        key = tuple(manifest["image_digests"])
        if key not in galleries:
            galleries[key] = _crop_inputs(image_grid, boxes)
        predictions = _crop_to_jpeg(image_grid, boxes["prediction"])
        galleries[key].append(GalleryColumn(method.name, experiment.name, predictions))
    return list(galleries.values())


def build_difference_galleries(comparison: MethodComparison) -> list[Gallery]:
    """Build a gallery for each of the stored examples on which a method differs most from the baseline."""
    baseline = comparison.baseline
    if baseline is None:
        return []
    primary_columns = comparison.primary_columns
    candidates_by_method: dict[Method, list[tuple[ScoreColumn, ImageDifference]]] = {
        method: [] for method in comparison.plotted_methods
    }
    for difference in comparison.differences:
        column = difference.column
        if column in primary_columns and difference.method in candidates_by_method:
            baseline_rows = baseline.datasets[column.dataset].example_rows
            images = [image for image in difference.example_differences if image.name in baseline_rows]
            candidates_by_method[difference.method] += [(column, image) for image in images]

    galleries = []
    for method, candidates in candidates_by_method.items():
        candidates.sort(key=lambda candidate: -abs(candidate[1].difference))
        for column, image in candidates[:_DIFFERING_EXAMPLE_COUNT]:
            galleries.append(_build_difference_gallery(method, baseline, column, image))
    return [gallery for gallery in galleries if gallery]


def _build_difference_gallery(method: Method, baseline: Method, column: ScoreColumn, image: ImageDifference) -> Gallery:
    """Crop one image, its mask and both predictions. Empty if either `predictions.png` was removed."""
    gallery: Gallery = []
    for shown_method, score in ((baseline, image.baseline_score), (method, image.score)):
        _, grid_path, boxes = shown_method.datasets[column.dataset].example_rows[image.name]
        if not grid_path.exists():
            return []
        image_grid = read_image(grid_path)
        gallery = gallery or _crop_inputs(image_grid, boxes)
        caption = f"{format_metric_name(column.metric)} {format_value(score, column.metric)}"
        gallery.append(GalleryColumn(shown_method.name, caption, _crop_to_jpeg(image_grid, boxes["prediction"])))
    return gallery


def _crop_inputs(image_grid: Image.Image, boxes: Mapping[str, Sequence[int]]) -> Gallery:
    return [GalleryColumn(name, "", _crop_to_jpeg(image_grid, boxes[name])) for name in ("image", "mask")]


def _crop_to_jpeg(image_grid: Image.Image, box: Sequence[int]) -> bytes:
    left, top, right, bottom = box
    buffer = io.BytesIO()
    image_grid.crop((left, top, right, bottom)).save(buffer, "JPEG", quality=_JPEG_QUALITY)
    return buffer.getvalue()
