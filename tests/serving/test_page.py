"""The page of `serve`, in Chromium. Each test leaves screenshots in its temporary directory."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from lowlevel_seg.data.sources.synthetic import generate_sample_set
from lowlevel_seg.inference.torch_engine import TorchEngine
from lowlevel_seg.storage.model_file import load_model, save_model
from tests.support.format_1 import FIXTURE_DIRECTORY
from tests.support.serving import decode_png, read_predict_output, serve_models

pytestmark = pytest.mark.slow

MARKUP_NAME = "<b>sky</b> ${1+1} {{value}}"
STORED_THRESHOLD = 0.4
TIMEOUT_SECONDS = 60
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=TIMEOUT_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser():
    executable_path = shutil.which("chromium")
    if executable_path is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS)


@pytest.fixture
def url(model):
    """A server of a binary and a multi-class model. `a.png` and `b.png` are synthetic images for them."""
    segmenter, metadata = load_model(model)
    save_model(Path("shadow.safetensors"), segmenter, metadata.model_copy(update={"threshold": STORED_THRESHOLD}))
    for name, sample in zip("ab", generate_sample_set(metadata.task, "test", 2, 0, 256).samples, strict=True):
        sample.read_image().save(f"{name}.png")
    segmenter, metadata = load_model(FIXTURE_DIRECTORY / "runs/u2pl_finished")
    classes = metadata.task.classes.model_copy(update={"names": [f"{MARKUP_NAME} {index}" for index in range(3)]})
    task = metadata.task.model_copy(update={"classes": type(classes)(**dict(classes))})
    save_model(Path("rain.safetensors"), segmenter, metadata.model_copy(update={"task": task}))
    with serve_models("model=[shadow.safetensors,rain.safetensors]", "max_upload_mb=1") as url:
        yield url


@pytest.fixture
def open_page(browser, url):
    """A function that opens the page as a new user. The test fails if any page requests another origin."""
    contexts = []
    requested_urls = []

    def open_new_page():
        context = browser.new_context(viewport={"width": 1200, "height": 950})
        contexts.append(context)
        context.set_default_timeout(TIMEOUT_SECONDS * 1000)
        context.on("request", lambda request: requested_urls.append(request.url))
        context.route(lambda requested_url: not requested_url.startswith(url), lambda route: route.abort())
        page = context.new_page()
        page.goto(url)
        expect(page.locator("#upload")).to_contain_text("at most 1 MB")
        return page

    yield open_new_page
    for context in contexts:
        context.close()
    assert requested_urls
    assert [address for address in requested_urls if not address.startswith((url, "blob:", "data:"))] == []


def upload_file(page, path):
    page.locator("#upload input[type=file]").set_input_files(path)


def get_panel(page, index=0):
    return page.locator(".model-panel").nth(index)


def wait_for_mask(page, expected_mask):
    """Wait until the binary model's summary states the foreground fraction of `expected_mask`."""
    expect(get_panel(page).locator(".block.summary")).to_contain_text(f" {np.mean(expected_mask > 0):.1%} of the image")


def download_file(page, label, panel_index=0):
    with page.expect_download() as download:
        get_panel(page, panel_index).get_by_text(label).click()
    return download.value.suggested_filename, Path(download.value.path()).read_bytes()


def predict_mask(image_path, threshold):
    return read_predict_output("shadow.safetensors", image_path, "masks", f"threshold={threshold}")


def test_page_uploads_thresholds_and_downloads_without_rerunning_model(open_page, monkeypatch):
    page = open_page()
    page.screenshot(path="empty.png")
    initial_mask = predict_mask("a.png", STORED_THRESHOLD)
    upload_file(page, "a.png")
    wait_for_mask(page, initial_mask)
    expect(get_panel(page, 1).locator(".block.summary")).to_contain_text(MARKUP_NAME)
    file_name, content = download_file(page, "Download mask")
    assert file_name == "a-shadow-mask.png"
    np.testing.assert_array_equal(decode_png(content), initial_mask)
    expected_class_ids = read_predict_output("rain.safetensors", "a.png", "output")
    np.testing.assert_array_equal(decode_png(download_file(page, "Download mask", 1)[1]), expected_class_ids)
    page.screenshot(path="uploaded.png")

    expected_mask = predict_mask("a.png", 0.2)
    expected_overlay = read_predict_output("shadow.safetensors", "a.png", "overlays", "threshold=0.2")
    assert not np.array_equal(expected_mask, initial_mask)
    monkeypatch.setattr(TorchEngine, "__call__", None)  # Any further run of a model fails.
    for threshold in ("0.9", "0.7", "0.2"):
        page.locator("input[type=range]").fill(threshold)
    wait_for_mask(page, expected_mask)
    np.testing.assert_array_equal(decode_png(download_file(page, "Download mask")[1]), expected_mask)
    document = json.loads(download_file(page, "Download regions")[1])
    assert document["images"][0]["file_name"] == "a.png"
    assert sum(annotation["area"] for annotation in document["annotations"]) == np.count_nonzero(expected_mask)
    overlay_url = get_panel(page).locator("img").get_attribute("src")
    np.testing.assert_array_equal(decode_png(page.request.get(overlay_url).body()), expected_overlay)
    page.screenshot(path="threshold.png")


def test_page_reports_broken_and_oversized_files_and_recovers(open_page):
    page = open_page()
    Path("large.png").write_bytes(bytes(1_100_000))
    upload_file(page, "large.png")
    expect(page.get_by_text("maximum allowed size")).to_contain_text("large.png")
    page.screenshot(path="oversized.png")

    page.locator("#upload").get_by_label("Clear").click()
    Path("broken.png").write_bytes(Path("a.png").read_bytes()[:500])
    upload_file(page, "broken.png")
    expect(page.locator("#message [role=alert]")).to_contain_text("broken.png cannot be read")
    expect(page.locator("#message")).not_to_contain_text("lowlevel_seg-serve")
    page.screenshot(path="broken_file.png")

    page.locator("#upload").get_by_label("Clear").click()
    upload_file(page, "a.png")
    wait_for_mask(page, predict_mask("a.png", STORED_THRESHOLD))
    expect(page.locator("#message [role=alert]")).to_have_count(0)
    page.locator("#upload").get_by_label("Clear").click()
    expect(page.locator(".model-panel img")).to_have_count(0)


def test_page_keeps_two_users_separate(open_page):
    users = [(open_page(), "a.png", 0.3), (open_page(), "b.png", 0.6)]
    for page, image_path, _ in users:
        upload_file(page, image_path)
    for page, _, threshold in users:
        page.locator("input[type=range]").fill(str(threshold))
    for page, image_path, threshold in users:
        expected_mask = predict_mask(image_path, threshold)
        wait_for_mask(page, expected_mask)
        np.testing.assert_array_equal(decode_png(download_file(page, "Download mask")[1]), expected_mask)
        page.screenshot(path=f"user_{image_path}")
