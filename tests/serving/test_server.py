"""The lifetime of the server's files."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from lowlevel_seg.serving import retention
from tests.support.commands import start_process
from tests.support.format_1 import FIXTURE_DIRECTORY
from tests.support.serving import serve_models

MODEL_OVERRIDE = f"model={FIXTURE_DIRECTORY / 'binary.onnx'}"


def upload_file(url, content=b"uploaded"):
    response = httpx.post(f"{url}/gradio_api/upload", files={"files": ("a.jpg", content)}, trust_env=False)
    return Path(response.json()[0])


def test_server_deletes_directory_and_restores_variables_on_exit(monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", "user_cache")
    with serve_models(MODEL_OVERRIDE) as url:
        path = upload_file(url)
        assert path.read_bytes() == b"uploaded"
        assert path.parents[1].stat().st_mode & 0o077 == 0
    assert not path.parents[1].exists()
    assert os.environ["GRADIO_TEMP_DIR"] == "user_cache"
    assert os.listdir() == []


def test_server_deletes_only_expired_uploads_while_running(monkeypatch):
    monkeypatch.setattr(retention, "_CLEANUP_INTERVAL_SECONDS", 0.01)
    with serve_models(MODEL_OVERRIDE) as url:
        recent_path = upload_file(url, b"recent")
        expired_path = upload_file(url, b"expired")
        expired_time = time.time() - retention.RETENTION_SECONDS - 1
        os.utime(expired_path.parent, (expired_time, expired_time))
        deadline = time.monotonic() + 60
        while expired_path.parent.exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert recent_path.exists()


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_serve_stops_cleanly_on_signal_with_open_page(stop_signal):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with start_process("serve", MODEL_OVERRIDE, "port=0", **pipes) as process:
        url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        path = upload_file(url)
        with httpx.stream("GET", f"{url}/gradio_api/heartbeat/session", trust_env=False):
            process.send_signal(stop_signal)
            _, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (128 + stop_signal, "")
    assert not path.parents[1].exists()
