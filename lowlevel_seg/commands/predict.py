"""`predict`: runs models over images, with decoding and writing overlapped, in constant memory."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import starmap
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import track

from lowlevel_seg.config.schema import PredictConfig
from lowlevel_seg.data.io.images import read_image
from lowlevel_seg.data.io.pairing import ImageFile
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.loading import load_engines
from lowlevel_seg.inference.output_paths import list_inputs, validate_output_paths
from lowlevel_seg.inference.output_writer import (
    ImageResult,
    ImageSummary,
    InputImage,
    OutputWriter,
    downscale_for_overlay,
)
from lowlevel_seg.inference.pipeline import InferencePipeline, LazyPrediction, PreprocessedImage
from lowlevel_seg.inference.polygons import RegionLimitError
from lowlevel_seg.inference.regions import ImageRegions
from lowlevel_seg.inference.regions_file import create_file_names, open_regions_file
from lowlevel_seg.inference.sliding_window import validate_image_size
from lowlevel_seg.storage.files import write_csv
from lowlevel_seg.storage.ownership import reserve_outputs
from lowlevel_seg.system import count_usable_cores

logger = logging.getLogger(__name__)

T = TypeVar("T")

_MAX_THREADS = 3  # Each holds a full-resolution image or prediction.


def run_command(config: PredictConfig) -> None:
    """Write each model's prediction for each image of `config.input`."""
    for key, path in (("csv", config.csv), ("regions", config.regions)):
        if path:
            reserve_outputs("predict", [path], key)
    files = list_inputs(config.input)
    engines = load_engines(config.model, config.backbone.weights, config.device, config.speed)
    writer = OutputWriter(config, engines)
    validate_output_paths(files, writer.directories.values())
    if config.threshold == "best":
        for name, engine in engines.items():
            if engine.threshold is not None:
                logger.info("threshold=best is %.3f for %s", engine.threshold, name)

    file_names = (
        create_file_names([file.path for file in files], config.input, config.regions) if config.regions else {}
    )
    csv_rows = []
    image_count = 0
    with open_regions_file(config.regions, writer.category_names.values()) as regions_file:
        for summary in _predict_files(config, files, InferencePipeline(engines), writer):
            image_count += 1
            csv_rows += summary.csv_rows
            if regions_file:
                regions_file.add_image(ImageRegions(file_names[summary.path], *summary.size, summary.regions))
    if config.csv:
        write_csv(config.csv, writer.csv_header, csv_rows)
    logger.info("Wrote the predictions for %d of %d images to %s", image_count, len(files), config.output)
    if config.regions:
        logger.info("Wrote their regions to %s", config.regions)
    if image_count < len(files):
        raise InputError(f"{len(files) - image_count} images were skipped; they are named above, with the causes.")


def _predict_files(
    config: PredictConfig, files: Sequence[ImageFile], pipeline: InferencePipeline, writer: OutputWriter
) -> Iterator[ImageSummary]:
    """Write each image's outputs and yield its summary, in order. An image that is skipped has none."""
    keeps_full_images = config.tile or config.refine or pipeline.sliding_window_engines
    prefetch_count = 1 if keeps_full_images else 2 * config.batch_size
    console = Console(stderr=True)
    with ThreadPoolExecutor(min(count_usable_cores(), _MAX_THREADS)) as pool:
        inputs = _map_with_prefetch(pool, partial(_try_read_input, pipeline, config), files, prefetch_count)
        tracked_inputs = track(inputs, "Predicting", len(files), console=console, disable=not console.is_terminal)
        predictions = pipeline.predict_images(filter(None, tracked_inputs), config.batch_size, config.flip)
        results = _refine_predictions(config, predictions)
        yield from filter(None, _map_with_prefetch(pool, partial(_try_write_outputs, writer), results, prefetch_count))


def _try_write_outputs(writer: OutputWriter, result: ImageResult) -> ImageSummary | None:
    try:
        return writer.write_outputs(result)
    except RegionLimitError as error:
        logger.warning("skipped: %s: %s", result.source.file.path, error)
        return None


def _try_read_input(pipeline: InferencePipeline, config: PredictConfig, file: ImageFile) -> PreprocessedImage | None:
    try:
        image = read_image(file.path, config.bit_depth)
        for engine in pipeline.sliding_window_engines.values():
            validate_image_size(engine, *image.size, file.path)
    except InputError as error:
        logger.warning("skipped: %s", error)
        return None
    if config.refine:
        source = InputImage(file, image.size, image)
    else:
        source = InputImage(file, image.size, downscale_for_overlay(image) if config.overlays else None)
    return pipeline.preprocess_image(image, config.tile, context=source)


def _refine_predictions(
    config: PredictConfig, items: Iterable[tuple[Any, dict[str, LazyPrediction]]]
) -> Iterator[ImageResult]:
    if not config.refine:
        return (ImageResult(source, predictions, {}) for source, predictions in items)
    from lowlevel_seg.refine import Refiner  # Imports torch, which ONNX models otherwise do not need.

    refiner = Refiner(config.refine, config.device).load_model()

    def refine_image(source: Any, predictions: dict[str, LazyPrediction]) -> ImageResult:
        cached = {name: cache(predict) for name, predict in predictions.items()}  # The writer calls them again.
        return ImageResult(source, cached, {name: refiner(source.image, predict()) for name, predict in cached.items()})

    return starmap(refine_image, items)


def _map_with_prefetch(
    pool: Executor, function: Callable[[Any], T], items: Iterable[Any], prefetch_count: int
) -> Iterator[T]:
    """Yield what `pool.map` would, but without consuming all `items` first."""
    pending: deque[Future[T]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > prefetch_count:
            yield pending.popleft().result()
    for future in pending:
        yield future.result()
