"""Writes `predict`'s output images for one input image, and computes its CSV rows and regions."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.config.schema import PredictConfig
from lowlevel_seg.data.io.images import UInt8Array
from lowlevel_seg.data.io.pairing import ImageFile
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.engine import Engine
from lowlevel_seg.inference.output_paths import SIGNATURE, get_output_path
from lowlevel_seg.inference.pipeline import LazyPrediction
from lowlevel_seg.inference.regions import Region, extract_label_regions
from lowlevel_seg.inference.regions_file import create_category_names
from lowlevel_seg.inference.thresholds import resolve_thresholds
from lowlevel_seg.storage.files import write_png
from lowlevel_seg.visualization.image_grid import draw_image_grid
from lowlevel_seg.visualization.legend import append_legend
from lowlevel_seg.visualization.refinement import create_refinement_panels

if TYPE_CHECKING:
    from lowlevel_seg.refine import Refined

_MAX_OVERLAY_SIZE = 1600


class InputImage(NamedTuple):
    """An input file, with its pixels if an output needs them."""

    file: ImageFile
    size: tuple[int, int]  # width and height, after EXIF orientation
    image: Image.Image | None  # at full resolution for refinement, otherwise downscaled for the overlay


class ImageResult(NamedTuple):
    """All models' results for one image, by model name."""

    source: InputImage
    predictions: Mapping[str, LazyPrediction]
    refinements: Mapping[str, "Refined"]


class ImageSummary(NamedTuple):
    """What one image adds to the `csv` and `regions` files."""

    path: Path
    size: tuple[int, int]
    csv_rows: list[list[object]]
    regions: list[Region]


class _ModelOutput(NamedTuple):
    unrefined_prediction: UInt8Array
    prediction: UInt8Array
    labels: NDArray[Any]
    regions: list[Region]


class OutputWriter:
    """Writes each requested kind of output to its directory, with a subdirectory per model if there are several."""

    def __init__(self, config: PredictConfig, engines: Mapping[str, Engine]) -> None:
        self._config = config
        self._task_types = {model_name: engine.task_type for model_name, engine in engines.items()}
        if config.masks and all(task_type.foreground_label is None for task_type in self._task_types.values()):
            raise InputError(f"masks={config.masks} is for binary models; output holds the class IDs. Remove it.")
        self.thresholds = resolve_thresholds(engines, config.threshold)
        self.category_names = create_category_names(engines)
        # Binary models come first, so that their columns have the same indices in every file.
        task_types = sorted(self._task_types.values(), key=lambda task_type: task_type.foreground_label is None)
        summary_columns = (column for task_type in task_types for column in task_type.summary_columns)
        self.csv_header = ["photo", "model", *dict.fromkeys(summary_columns)]
        roots = {"output": config.output, "masks": config.masks, "overlays": config.overlays, "steps": config.steps}
        self.directories: dict[tuple[str, str], Path] = {
            (model_name, key): root / model_name if len(engines) > 1 else root
            for model_name in engines
            for key, root in roots.items()
            if root
        }

    def write_outputs(self, result: ImageResult) -> ImageSummary:
        """Write one image's files. It is safe to call from any thread.

        Raises:
            RegionLimitError: If the image has too many regions. None of its files is written then.
        """
        summary = ImageSummary(result.source.file.path, result.source.size, [], [])
        outputs = {model_name: self._compute_output(model_name, result) for model_name in self._task_types}
        for model_name, output in outputs.items():
            self._write_images(model_name, result, output)
            summary.regions.extend(output.regions)
            if self._config.csv:
                summary.csv_rows.append(self._create_csv_row(summary.path, model_name, output))
        return summary

    def _compute_output(self, model_name: str, result: ImageResult) -> _ModelOutput:
        task_type = self._task_types[model_name]
        refined = result.refinements.get(model_name)
        probabilities = result.predictions[model_name]()
        unrefined_prediction = task_type.probabilities_to_prediction(probabilities)
        prediction = task_type.labels_to_prediction(refined.labels) if refined else unrefined_prediction
        labels = task_type.prediction_to_labels(prediction, self.thresholds[model_name])
        regions = []
        if self._config.regions:
            for region in extract_label_regions(labels, probabilities, task_type, self._config.min_area or 1):
                regions.append(replace(region, class_name=self.category_names[model_name, region.class_id]))
        return _ModelOutput(unrefined_prediction, prediction, labels, regions)

    def _write_images(self, model_name: str, result: ImageResult, output: _ModelOutput) -> None:
        task_type = self._task_types[model_name]
        file, _, image = result.source
        refined = result.refinements.get(model_name)
        images = {"output": Image.fromarray(output.prediction)}
        if task_type.foreground_label is not None and self._config.masks:
            images["masks"] = task_type.draw_labels(output.labels)
        if image and self._config.overlays:
            overlay = task_type.draw_overlay(downscale_for_overlay(image), output.labels)
            images["overlays"] = append_legend(overlay, task_type.create_overlay_legend([output.labels]))
        if image and refined and self._config.steps:
            grid = draw_image_grid([create_refinement_panels(file.name, image, refined, task_type)])
            images["steps"] = append_legend(grid, task_type.create_legend([refined.before, refined.labels]))
        for key, content in images.items():
            write_png(get_output_path(self.directories[model_name, key], file), content, SIGNATURE)

    def _create_csv_row(self, path: Path, model_name: str, output: _ModelOutput) -> list[object]:
        task_type = self._task_types[model_name]
        values = task_type.summarize_prediction(output.unrefined_prediction, output.labels)
        cells = {"photo": str(path), "model": model_name, **dict(zip(task_type.summary_columns, values, strict=True))}
        return [cells.get(column) for column in self.csv_header]


def downscale_for_overlay(image: Image.Image) -> Image.Image:
    """Return `image`, or a copy of it that fits the overlays' size limit."""
    if max(image.size) <= _MAX_OVERLAY_SIZE:
        return image
    downscaled = image.copy()
    downscaled.thumbnail((_MAX_OVERLAY_SIZE, _MAX_OVERLAY_SIZE))
    return downscaled
