"""`serve`: serves a page and an HTTP API for trying models, until it is interrupted."""

import logging
import signal
import sys
from importlib.util import find_spec

from lowlevel_seg.config.schema import ServeConfig
from lowlevel_seg.errors import InputError
from lowlevel_seg.inference.loading import load_engines
from lowlevel_seg.serving.server import bind_loopback_socket, start_server
from lowlevel_seg.serving.service import PredictionService

logger = logging.getLogger(__name__)

_STOP_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP")]  # Windows has no SIGHUP.


def run_command(config: ServeConfig) -> None:
    """Load `config.model`, and serve it on the loopback interface."""
    if find_spec("gradio") is None:
        raise InputError("serve needs Gradio, which is not installed. Install the extra: pip install '.[serve]'")
    with bind_loopback_socket(config.port) as listener:
        engines = load_engines(config.model, config.backbone.weights, config.device, config.speed)
        for stop_signal in _STOP_SIGNALS:
            if signal.getsignal(stop_signal) == signal.SIG_DFL:  # which would not delete the uploads; nohup ignores
                signal.signal(stop_signal, lambda signal_number, _: sys.exit(128 + signal_number))
        with start_server(PredictionService(engines, config), listener) as server:
            logger.info("Serving %s at %s (Ctrl+C stops it)", ", ".join(engines), server.url)
            server.completion.result()
