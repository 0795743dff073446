"""Backbone weights given as a hub ID, from a fake cache or a local mock server."""

import os
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
import timm
import torch
from huggingface_hub import constants, hf_hub_download, hf_hub_url
from safetensors.torch import load_file, save_file

from lowlevel_seg.models.backbones import weights
from lowlevel_seg.storage.model_file import load_model
from tests.support import configs
from tests.support.commands import assert_contains, get_error_message, read_json, run_command, run_subprocess

TRAIN_OVERRIDES = [
    "task=camouflage",
    "tuner=evp",
    "r=4",
    "data=synthetic",
    "data.train_scenes=4",
    "data.test_scenes=2",
    "epochs=1",
    "size=64",
]


def write_fake_hub_cache():
    """Write randomly initialized MiT-B4 weights to `hub/`, in the hub client's cache layout."""
    from transformers import SegformerConfig, SegformerForImageClassification

    config = SegformerConfig(hidden_sizes=[64, 128, 320, 512], depths=[3, 8, 27, 3], num_labels=1000)
    SegformerForImageClassification(config).save_pretrained("saved")
    torch.save(load_file("saved/model.safetensors"), create_snapshot("nvidia/mit-b4") / "pytorch_model.bin")


def create_snapshot(repository, revision="main", commit="0" * 40):
    """Create one revision's directory in `hub/`, in the hub client's cache layout, and return it."""
    directory = Path("hub", f"models--{repository.replace('/', '--')}")
    (directory / "snapshots" / commit).mkdir(parents=True)
    (directory / "refs").mkdir(exist_ok=True)
    (directory / "refs" / revision).write_text(commit)
    return directory / "snapshots" / commit


@pytest.fixture
def hub_responses(monkeypatch, tmp_path):
    """The (status, error code) by file name or URL path, served by a local server that the real hub client uses."""
    responses = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            default_response = responses.get(self.path.rpartition("/")[2], (404, "EntryNotFound"))
            status, error_code = responses.get(self.path, default_response)
            self.send_response(status)
            self.send_header("X-Error-Code", error_code)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        assert hf_hub_url("owner/model", "file", endpoint=endpoint).startswith(endpoint)
        download = partial(hf_hub_download, endpoint=endpoint, cache_dir=tmp_path / "hub", token=False)
        monkeypatch.setattr(weights, "hf_hub_download", download)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        # The environment may set a timeout that is too large for a socket, which raises OverflowError.
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield responses
        server.shutdown()


@pytest.mark.slow
def test_default_model_trains_from_hub_cache_and_saves_small_files():
    write_fake_hub_cache()
    process = run_subprocess("train", *TRAIN_OVERRIDES, env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "hub"})
    assert process.returncode == 0, process.stderr
    assert_contains(process.stdout, "nvidia/mit-b4", "non-commercial")
    (run_directory,) = Path("outputs").iterdir()
    assert read_json(run_directory / "result.json")["parameters"]["trainable"] == 3_701_585
    assert (run_directory / "model.safetensors").stat().st_size <= 15_500_000
    assert (run_directory / "last.ckpt").stat().st_size < 3 * 15_500_000


@pytest.mark.usefixtures("hub_responses")
def test_train_fails_in_two_lines_when_offline_without_cached_weights(monkeypatch, capfd):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    message = get_error_message("train", *TRAIN_OVERRIDES)
    assert_contains(message, "nvidia/mit-b4", "backbone.weights=")
    assert len(message.splitlines()) <= 2
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("responses", "expected_status", "is_access_error"),
    [
        ({"model.safetensors": (403, "")}, 403, True),
        ({"pytorch_model.bin": (403, "")}, 403, True),
        ({"model.safetensors": (401, "GatedRepo")}, 401, True),
        ({}, 404, False),
    ],
)
def test_hub_error_names_http_status(responses, expected_status, is_access_error, hub_responses):
    hub_responses.update(responses)
    message = get_error_message("train", *TRAIN_OVERRIDES, "backbone=mit_b0", "backbone.weights=owner/model")
    assert_contains(message, "owner/model", f"HTTP {expected_status}")
    assert ("HF_TOKEN" in message) == is_access_error


@pytest.mark.usefixtures("hub_responses")
@pytest.mark.parametrize("key", ["backbone.weights", "backbone.hub"])
def test_train_and_load_use_hub_revision(key, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
    fingerprints = {}
    for revision, commit in (("main", "0" * 40), ("v1.0", "1" * 40)):
        backbone = configs.build_model("backbone=tiny_dinov3").backbone
        torch.save(backbone.net.state_dict(), create_snapshot("owner/model", revision, commit) / "pytorch_model.bin")
        fingerprints[revision] = backbone.fingerprint
    overrides = ["backbone=tiny_dinov3", "backbone.weights=null", f"{key}=owner/model@v1.0", "logger=none"]
    run_command("train", f"--config-dir={configs.TINY_CONFIG_DIRECTORY}", *TRAIN_OVERRIDES, *overrides, "run_dir=run")
    segmenter, metadata = load_model(Path("run"))
    assert metadata.blueprint.backbone.weights == "owner/model@v1.0"
    assert segmenter.backbone.fingerprint == fingerprints["v1.0"] != fingerprints["main"]
    assert weights.resolve_weights_path(f"owner/model@{'1' * 40}") == weights.resolve_weights_path("owner/model@v1.0")


def test_hub_request_and_error_name_revision(hub_responses):
    hub_responses["/owner/model/resolve/v2/model.safetensors"] = (403, "")
    message = get_error_message("train", *TRAIN_OVERRIDES, "backbone=mit_b0", "backbone.weights=owner/model@v2")
    assert_contains(message, "owner/model@v2", "HTTP 403")


@pytest.mark.usefixtures("hub_responses")
def test_timm_backbone_defaults_to_hub_id_and_licence_from_timm(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
    hub_id = "timm/test_convnext.r160_in1k"
    save_file(timm.create_model("test_convnext").state_dict(), create_snapshot(hub_id) / "model.safetensors")
    overrides = [override for override in TRAIN_OVERRIDES if override not in ("tuner=evp", "r=4")]
    backbone_overrides = ["backbone=timm", "backbone.architecture=test_convnext", "tuner=decoder"]
    run_command("train", *overrides, *backbone_overrides, "logger=none", "run_dir=run")
    backbone = load_model(Path("run"))[1].blueprint.backbone
    assert (backbone.weights, backbone.licence) == (hub_id, "apache-2.0")


@pytest.mark.usefixtures("hub_responses")
@pytest.mark.parametrize("architecture", [None, "convnext_tinny", "convnext_tiny.unknown_tag"])
def test_timm_backbone_rejects_missing_or_unknown_architecture(architecture):
    overrides = [f"backbone.architecture={architecture}"] if architecture else []
    message = get_error_message("train", *TRAIN_OVERRIDES, "backbone=timm", *overrides)
    assert_contains(message, "backbone.architecture", architecture or "")


def test_is_hub_id_distinguishes_repositories_from_missing_files():
    for hub_id in ("nvidia/mit-b4", "timm/resnet18.tv_in1k", "timm/vit_small_patch14_dinov2.lvd142m"):
        for suffix in ("", "@v1.0", "@refs/pr/1"):
            assert weights.is_hub_id(hub_id + suffix)
    for path in ("weights/x.ckpt", "weights/x.pth.tar", "weights/X.PTH", "weights/x.pkl", "weights/x@2.pth"):
        assert not weights.is_hub_id(path)
