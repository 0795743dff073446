"""Runs the server of `serve` in this process, and `predict` as its oracle."""

import io
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from PIL import Image

from lowlevel_seg.config.compose import compose_config
from lowlevel_seg.inference.loading import load_engines
from lowlevel_seg.serving.server import bind_loopback_socket, start_server
from lowlevel_seg.serving.service import PredictionService
from tests.support.commands import run_command


@contextmanager
def serve_models(*overrides):
    """Yield the URL of a server on a free port."""
    config = compose_config("serve", [*overrides, "port=0", "device=cpu"])
    service = PredictionService(load_engines(config.model, config.backbone.weights, config.device), config)
    with bind_loopback_socket(config.port) as listener, start_server(service, listener) as server:
        yield server.url


def decode_png(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def read_predict_output(model, image_path, key, *overrides):
    """Return the image that the `predict` command writes to its `key` directory."""
    directory = Path(mkdtemp(dir="."))
    outputs = [f"{name}={directory / name}" for name in {"output", key}]
    run_command("predict", f"model={model}", f"input={image_path}", "device=cpu", *outputs, *overrides)
    return decode_png((directory / key / f"{Path(image_path).stem}.png").read_bytes())
