"""The predictor that `lowlevel_seg.load` returns."""

import io
import shutil
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import torch
from PIL import ExifTags, Image

import lowlevel_seg
from lowlevel_seg.inference.predictor import Predictor
from lowlevel_seg.task_types import BinaryTaskType
from tests.support.images import generate_image, save_image
from tests.support.shadows import generate_shadow_pixels


class RedChannelEngine:
    """A fake binary engine whose probability is the red channel."""

    size = 128
    task = "shadow"
    task_type = BinaryTaskType()
    threshold = None

    def __call__(self, images):
        return images[..., 0] / np.float32(255)


def build_red_channel_predictor():
    return Predictor(RedChannelEngine())


@pytest.fixture(scope="module")
def predictor(model):
    return lowlevel_seg.load(model)


@pytest.fixture(scope="module")
def prediction_methods(model, predictor):
    return [predictor.predict, predictor.probabilities, predictor.predict_regions, lowlevel_seg.load([model]).predict]


def test_predictor_scales_by_bit_depth(predictor):
    pixels = generate_shadow_pixels((96, 64))
    pixels_12_bit = np.rint(pixels / 255 * 4095).astype(np.uint16)
    for method in (predictor.predict, predictor.probabilities):
        np.testing.assert_array_equal(method(pixels_12_bit, bit_depth=12), method(pixels))


def test_predictor_flip_averages_with_mirrored_prediction(predictor):
    pixels = generate_shadow_pixels((128, 64))
    mirrored_probabilities = predictor.predict(pixels[:, ::-1])[:, ::-1]
    expected = (predictor.predict(pixels) + mirrored_probabilities) / 2
    np.testing.assert_allclose(predictor.predict(pixels, flip=True), expected, atol=1e-5)


def test_predictor_rejects_invalid_images(prediction_methods):
    closed_image = Image.open(save_image(generate_image(), "a.jpg"))
    closed_image.close()
    closed_file = io.BytesIO(Path("a.jpg").read_bytes())
    closed_file.close()
    invalid_images = [
        None,
        3,
        b"a.jpg",
        "a\0.jpg",
        {},
        [None],
        [[generate_image()]],
        closed_image,
        Image.new("RGB", (0, 0)),
        np.zeros((0, 4, 3), np.uint8),
        np.zeros((8, 8, 3)),
        np.zeros((2, 2, 8, 8, 3), np.uint8),
        b"",
        io.StringIO("text"),
        closed_file,
        torch.zeros(5, 8, 8),
        torch.zeros(3, 0, 8),
        torch.zeros(3, 8, 8, dtype=torch.int64),
        torch.full((3, 8, 8), torch.nan),
    ]
    for method in prediction_methods:
        for image in invalid_images:
            with pytest.raises(lowlevel_seg.InputError):
                method(image)


@pytest.mark.parametrize(
    ("keyword", "invalid_values"),
    [
        ("tile", ["64", 64.5, True, 0, 10, (64, 64)]),
        ("batch_size", [None, "4", 2.0, 0, -1]),
        ("flip", ["false", None]),
        ("bit_depth", ["12", 7, 17]),
    ],
)
def test_predictor_rejects_invalid_keyword_arguments(keyword, invalid_values, prediction_methods):
    for method in prediction_methods:
        for value in invalid_values:
            with pytest.raises(lowlevel_seg.InputError, match=f"{keyword}="):
                method(generate_image(), **{keyword: value})


def test_load_names_models_of_one_task_by_path(model):
    shutil.copy(model / "model.safetensors", "copy.safetensors")
    predictions = lowlevel_seg.load([model, "copy.safetensors"]).predict(generate_image())
    assert list(predictions) == ["run", "copy"]


def test_predictor_memory_is_independent_of_tile_count():
    image = generate_image(size=(800, 600))
    predictor = build_red_channel_predictor()
    peak_bytes_by_tile_size = {}
    for tile_size in (400, 64):  # 6 and 221 tiles
        tracemalloc.start()
        probabilities = predictor.predict(image, tile=tile_size)
        peak_bytes_by_tile_size[tile_size] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_allclose(probabilities, np.asarray(image)[..., 0] / 255, atol=0.01)
    assert peak_bytes_by_tile_size[64] < 1.2 * peak_bytes_by_tile_size[400]


def test_predictor_keeps_order_of_tiled_and_untiled_images():
    images = [generate_image(seed, (size, size)) for seed, size in enumerate([100, 90, 300, 110, 200])]
    predictions = build_red_channel_predictor().predict(images, tile=128)
    for image, probabilities in zip(images, predictions, strict=True):
        np.testing.assert_allclose(probabilities, np.asarray(image)[..., 0] / 255, atol=0.02)


@pytest.mark.parametrize("file_name", ["rotated.jpg", "16_bit.tif"])
def test_predictor_decodes_bytes_and_file_objects_like_paths(file_name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_image(generate_image(), "rotated.jpg", exif=exif)
    tifffile.imwrite("16_bit.tif", np.rot90(generate_image()).astype(np.uint16) * 16)
    predictor = build_red_channel_predictor()
    expected = predictor.predict(file_name, bit_depth=12)
    assert expected.shape == (96, 64)
    content = Path(file_name).read_bytes()
    buffer_at_end = io.BytesIO()
    buffer_at_end.write(content)
    unseekable_stream = SimpleNamespace(read=io.BytesIO(content).read)
    with open(file_name, "rb") as file:
        for image in (content, bytearray(content), memoryview(content), buffer_at_end, unseekable_stream, file):
            np.testing.assert_array_equal(predictor.predict(image, bit_depth=12), expected)
        assert not file.closed


@pytest.mark.parametrize(("mode", "expected_pattern"), [("rb", "notes.txt cannot be read"), ("r", 'notes.txt.*"rb"')])
def test_predictor_names_unreadable_file_object(mode, expected_pattern):
    Path("notes.txt").write_text("not an image")
    with open("notes.txt", mode) as file, pytest.raises(lowlevel_seg.InputError, match=expected_pattern):
        build_red_channel_predictor().predict(file)


def test_predictor_converts_tensors_like_arrays():
    pixels = np.array(generate_image())
    predictor = build_red_channel_predictor()
    channels_first = torch.from_numpy(pixels).permute(2, 0, 1)
    floats = (channels_first / 255).requires_grad_()
    for tensor in (channels_first, torch.from_numpy(pixels), floats, floats.half(), floats[:1], floats[0]):
        np.testing.assert_array_equal(predictor.predict(tensor), predictor.predict(pixels))


def test_predictor_rejects_normalized_tensor():
    with pytest.raises(lowlevel_seg.InputError, match=r"-2 to 2, expected 0 to 1"):
        build_red_channel_predictor().predict(torch.linspace(-2, 2, 192).view(3, 8, 8))


def test_predictor_accepts_iterables_and_batches():
    arrays = [np.array(generate_image(seed)) for seed in range(5)]
    paths = [save_image(Image.fromarray(array), f"{index}.png") for index, array in enumerate(arrays)]
    predictor = build_red_channel_predictor()
    expected = [predictor.predict(array) for array in arrays]
    tensor_batch = torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2)
    for images in (iter(arrays), map(Path.read_bytes, paths), np.array(paths), np.stack(arrays), tensor_batch):
        np.testing.assert_array_equal(predictor.predict(images), expected)
    assert predictor.predict(iter([])) == []


def test_predictor_applies_number_or_stored_threshold():
    red_values = np.tile(np.arange(0, 256, 2, dtype=np.uint8), (128, 1))
    engine = RedChannelEngine()
    engine.threshold = 0.25
    predictor = Predictor(engine)
    assert predictor.threshold == 0.25
    for threshold, expected_threshold in (("best", 0.25), (0, 0), (np.float32(0.7), 0.7)):
        expected = red_values / 255 > expected_threshold
        np.testing.assert_array_equal(predictor.predict(red_values, threshold=threshold), expected, strict=True)
        assert [region.area for region in predictor.predict_regions(red_values, threshold)] == [expected.sum()]


@pytest.mark.parametrize("threshold", ["best", "0.5", 1, -0.1, True, float("nan")])
def test_predictor_rejects_invalid_or_missing_threshold(threshold):
    predictor = build_red_channel_predictor()
    for method in (predictor.predict, predictor.predict_regions):
        with pytest.raises(lowlevel_seg.InputError, match="threshold="):
            method(generate_image(), threshold=threshold)
