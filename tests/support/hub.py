"""A mock of the Hugging Face hub's file downloads, on loopback."""

import hashlib
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import quote

from huggingface_hub import constants, hf_hub_download

from lowlevel_seg.storage import hub


@dataclass
class MockHub:
    files: dict = field(default_factory=dict)  # the commit hash and content, by URL path
    requests: list = field(default_factory=list)  # each method and URL path
    missing_status: int = 404

    def publish_directory(self, repository, directory, revision="main"):
        contents = {path.name: path.read_bytes() for path in sorted(Path(directory).iterdir()) if path.is_file()}
        commit = hashlib.sha1(b"".join(contents.values())).hexdigest()
        for name, content in contents.items():
            for reference in (quote(revision, safe=""), commit):
                self.files[f"/{repository}/resolve/{reference}/{name}"] = (commit, content)
        return commit


@contextmanager
def start_mock_hub(monkeypatch, cache_directory):
    """Point the real hub client, for model downloads, at a new `MockHub`."""
    mock_hub = MockHub()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            mock_hub.requests.append((self.command, self.path))
            commit, content = mock_hub.files.get(self.path, (None, b""))
            self.send_response(200 if commit else mock_hub.missing_status)
            if commit:
                self.send_header("X-Repo-Commit", commit)
                self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            else:
                self.send_header("X-Error-Code", "EntryNotFound" if mock_hub.missing_status == 404 else "RepoNotFound")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_GET = do_HEAD

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        download = partial(hf_hub_download, endpoint=endpoint, cache_dir=cache_directory, token=False)
        monkeypatch.setattr(hub, "hf_hub_download", download)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        # The environment may set timeouts that are too large for a socket, which raises OverflowError.
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", constants.DEFAULT_DOWNLOAD_TIMEOUT)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield mock_hub
        finally:
            server.shutdown()
