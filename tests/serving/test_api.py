"""The server of `serve`, over HTTP."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest
from pycocotools import mask as coco_mask

from lowlevel_seg.serving.server import bind_loopback_socket
from tests.support.commands import assert_contains, get_error_message
from tests.support.format_1 import FIXTURE_DIRECTORY
from tests.support.images import generate_image, save_image
from tests.support.serving import decode_png, read_predict_output, serve_models

IMAGE_PATH = FIXTURE_DIRECTORY / "binary_data/images/00.jpg"
BINARY_MODEL = FIXTURE_DIRECTORY / "binary.onnx"
MULTICLASS_MODEL = FIXTURE_DIRECTORY / "runs/u2pl_finished"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A client of a server that was started with a variable that would expose every test's working directory."""
    overrides = [f"model=[{BINARY_MODEL},{MULTICLASS_MODEL}]", "max_upload_mb=0.1", "max_megapixels=0.05"]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GRADIO_ALLOWED_PATHS", str(tmp_path_factory.getbasetemp()))
        with serve_models(*overrides) as url, httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            yield client


def post_image(client, output, path=IMAGE_PATH, **fields):
    return client.post(f"/api/{output}", files={"image": (Path(path).name, Path(path).read_bytes())}, data=fields)


def test_api_lists_models(client):
    assert client.get("/api/models").json() == {
        "shadow": {"task": "shadow", "classes": [], "threshold": 0.5},
        "rain": {"task": "rain", "classes": ["sky", "road", "car"], "threshold": None},
    }


@pytest.mark.parametrize(("output", "key"), [("mask", "masks"), ("overlay", "overlays")])
def test_api_binary_output_equals_predict(client, output, key):
    actual = decode_png(post_image(client, output, model="shadow", threshold=0.45).content)
    np.testing.assert_array_equal(actual, read_predict_output(BINARY_MODEL, IMAGE_PATH, key, "threshold=0.45"))
    assert not np.array_equal(actual, decode_png(post_image(client, output, model="shadow").content))


@pytest.mark.parametrize(("output", "key"), [("mask", "output"), ("overlay", "overlays")])
def test_api_multiclass_output_equals_predict(client, output, key):
    actual = decode_png(post_image(client, output, model="rain").content)
    np.testing.assert_array_equal(actual, read_predict_output(MULTICLASS_MODEL, IMAGE_PATH, key))


def test_api_regions_rasterize_to_mask(client):
    document = post_image(client, "regions", model="shadow", threshold=0.45).json()
    (image,) = document["images"]
    assert image["file_name"] == IMAGE_PATH.name
    polygons = [annotation["segmentation"][0] for annotation in document["annotations"]]
    actual = coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, image["height"], image["width"])))
    expected = decode_png(post_image(client, "mask", model="shadow", threshold=0.45).content)
    np.testing.assert_array_equal(actual * 255, expected)
    assert post_image(client, "regions", model="shadow", threshold=0.45, min_area=10**6).json()["annotations"] == []


def test_api_concurrent_requests_get_their_own_results(client):
    paths = sorted(IMAGE_PATH.parent.iterdir())[:6]

    def request_overlay(path):
        return post_image(client, "overlay", path, model="shadow").content

    with ThreadPoolExecutor(len(paths)) as pool:
        actual = list(pool.map(request_overlay, paths))
    assert actual == list(map(request_overlay, paths))
    assert len(set(actual)) == len(paths)


@pytest.mark.parametrize(
    ("fields", "expected_fragment"),
    [
        ({}, "shadow, rain"),
        ({"model": "blur"}, "model=blur"),
        ({"model": "shadow", "threshold": 50}, "threshold=50"),
        ({"model": "shadow", "threshold": "nan"}, "threshold=nan"),
        ({"model": "shadow", "treshold": 0.2}, "Did you mean threshold"),
        ({"model": "rain", "threshold": 0.2}, "binary"),
    ],
)
def test_api_rejects_invalid_field(client, fields, expected_fragment):
    response = post_image(client, "mask", **fields)
    assert response.status_code == 400
    assert expected_fragment in response.json()["detail"]


def test_api_rejects_request_without_file(client):
    response = client.post("/api/mask", data={"image": "a.jpg"})
    assert response.status_code == 400
    assert "image=@FILE" in response.json()["detail"]


def test_api_names_broken_file_without_server_path(client):
    Path("broken.jpg").write_bytes(IMAGE_PATH.read_bytes()[:700])
    response = post_image(client, "mask", "broken.jpg", model="shadow")
    assert response.status_code == 400
    assert response.json()["detail"].startswith("broken.jpg cannot be read")


def test_server_rejects_upload_over_limits(client):
    Path("large.jpg").write_bytes(bytes(110_000))
    response = post_image(client, "mask", "large.jpg", model="shadow")
    assert response.status_code == 413
    assert "max_upload_mb=0.1" in response.json()["detail"]
    assert client.post("/gradio_api/upload", files={"files": ("large.jpg", bytes(110_000))}).status_code == 413
    save_image(generate_image(size=(300, 200)), "wide.jpg")
    assert_contains(post_image(client, "mask", "wide.jpg", model="shadow").text, "300x200", "max_megapixels=0.05")


def test_server_serves_uploads_but_not_working_directory(client):
    (upload_path,) = client.post("/gradio_api/upload", files={"files": ("a.jpg", b"uploaded")}).json()
    assert client.get(f"/gradio_api/file={upload_path}").content == b"uploaded"
    Path(".gradio/cached_examples").mkdir(parents=True)
    for path in (Path("notes.txt"), Path(".gradio/cached_examples/notes.txt")):
        path.write_text("private")
        for location in (path, path.absolute()):
            assert client.get(f"/gradio_api/file={location}").status_code == 403


@pytest.mark.parametrize("route", ["file=", "file/"])
def test_server_fetches_no_url(client, route):
    response = client.get(f"/gradio_api/{route}{client.base_url.join('/api/models')}")
    assert response.status_code == 403
    assert "fetches no URLs" in response.text


def test_server_rejects_other_host_header(client):
    assert client.get("/api/models", headers={"Host": "localhost:1"}).status_code == 200
    assert client.get("/api/models", headers={"Host": "other.invalid"}).status_code == 400


def test_page_states_limits_and_disables_analytics(client):
    assert "at most 0.1 MB and 0.05 megapixels" in client.get("/").text
    assert client.get("/config").json()["analytics_enabled"] is False


def test_serve_binds_loopback_and_rejects_used_port():
    with bind_loopback_socket(0) as listener:
        address, port = listener.getsockname()
        assert address == "127.0.0.1"
        assert f"port={port}" in get_error_message("serve", f"model={BINARY_MODEL}", f"port={port}")


def test_serve_names_extra_without_gradio(monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    assert "[serve]" in get_error_message("serve", f"model={BINARY_MODEL}")
