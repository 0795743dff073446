"""Runs several models over a stream of images, batching across images and decoding each once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.data.io.images import UInt8Array, resize_to_square
from lowlevel_seg.data.io.pixel_limit import raised_pillow_limit
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference import tiling
from lowlevel_seg.inference.engine import Engine, predict_in_batches
from lowlevel_seg.inference.sliding_window import predict_sliding_window

#: Returns one image's probabilities, (H, W) or (classes, H, W). Being lazy, their resizing can run in another thread.
LazyPrediction = Callable[[], NDArray[Any]]


class PreprocessedImage(NamedTuple):
    """A decoded image, reduced to what the models need."""

    boxes: list[tiling.Box]
    resized_images: dict[int, UInt8Array]  # an untiled image, at each input size
    tiled_image: Image.Image | None  # Tiles are cropped from it one batch at a time.
    full_image: UInt8Array | None  # for sliding-window models
    context: Any = None  # The caller's value, which is returned with the predictions.


class InferencePipeline:
    """Preprocesses images for `engines`, and runs them."""

    def __init__(self, engines: Mapping[str, Engine]) -> None:
        self.engines = dict(engines)
        self.resizing_engines = {name: engine for name, engine in engines.items() if engine.task_type.resizes_images}
        self.sliding_window_engines = {name: engines[name] for name in engines if name not in self.resizing_engines}

    def preprocess_image(self, image: Image.Image, tile: int | None, context: Any = None) -> PreprocessedImage:
        """Prepare an RGB image for every engine. It is safe to call from any thread."""
        if tile and not self.resizing_engines:
            raise InputError(f"A multi-class model uses a sliding window, so tile={tile} would be ignored. Remove it.")
        boxes = tiling.compute_tile_boxes(*image.size, tile)
        full_image = np.asarray(image) if self.sliding_window_engines else None
        if len(boxes) > 1:
            return PreprocessedImage(boxes, {}, image, full_image, context)
        sizes = {engine.size for engine in self.resizing_engines.values()}
        resized_images = {size: resize_to_square(image, size) for size in sizes}
        return PreprocessedImage(boxes, resized_images, None, full_image, context)

    def predict_images(
        self, images: Iterable[PreprocessedImage], batch_size: int, flip: bool
    ) -> Iterator[tuple[Any, dict[str, LazyPrediction]]]:
        """Yield, in order, each image's context and its prediction by model name."""
        batch: list[PreprocessedImage] = []
        for image in images:
            batch.append(image)
            if len(batch) >= batch_size or image.tiled_image:
                yield from self._predict_batch(batch, batch_size, flip)
                batch = []
        yield from self._predict_batch(batch, batch_size, flip)

    def _predict_batch(
        self, images: Sequence[PreprocessedImage], batch_size: int, flip: bool
    ) -> Iterator[tuple[Any, dict[str, LazyPrediction]]]:
        untiled_outputs = {}
        for name, engine in self.resizing_engines.items():
            inputs = [image.resized_images[engine.size] for image in images if not image.tiled_image]
            untiled_outputs[name] = predict_in_batches(engine, inputs, batch_size, flip)
        for image in images:
            predictions: dict[str, LazyPrediction] = {}
            for name, engine in self.engines.items():
                if name in self.sliding_window_engines and image.full_image is not None:
                    predictions[name] = predict_sliding_window(engine, image.full_image, batch_size, flip).view
                elif image.tiled_image:
                    tiles = _crop_tiles(image.tiled_image, image.boxes, engine.size)
                    outputs = predict_in_batches(engine, tiles, batch_size, flip)
                    predictions[name] = tiling.resize_and_blend_tiles(outputs, image.boxes).view
                else:
                    output = next(untiled_outputs[name])
                    predictions[name] = partial(tiling.resize_and_blend_tiles, [output], image.boxes)
            yield image.context, predictions


def _crop_tiles(image: Image.Image, boxes: Sequence[tiling.Box], size: int) -> Iterator[UInt8Array]:
    for box in boxes:
        with raised_pillow_limit:  # Pillow applies its limit to crops too.
            tile = image.crop(box)
        yield resize_to_square(tile, size)
