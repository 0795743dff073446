"""Synthetic run directories for the report, and readers of what it writes."""

import base64
import io
import json
import subprocess
from functools import cache
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from lowlevel_seg.config.compose import compose_train_config
from lowlevel_seg.storage.files import write_csv, write_json
from tests.support.format_1 import FIXTURE_DIRECTORY

JPEG_URL_PREFIX = "data:image/jpeg;base64,"
PROTOCOLS = ("standard", "paper")


class HtmlDocument(HTMLParser):
    """The tag names, URLs and text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.urls = []
        self.text = ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def decode_gallery_columns(self):
        payloads = [url.removeprefix(JPEG_URL_PREFIX) for url in self.urls if url.startswith(JPEG_URL_PREFIX)]
        return [Image.open(io.BytesIO(base64.b64decode(payload))) for payload in payloads]


@cache
def _compose_stored_config(overrides):
    return compose_train_config(overrides).model_dump(mode="json", by_alias=True)


def write_synthetic_run(directory, overrides, image_scores, config_changes=(), result_changes=(), prefix="image"):
    """Write a finished run whose scores are the means of `image_scores`: `{DATASET: {METRIC: (N,) array}}`."""
    directory = Path(directory)
    directory.mkdir(parents=True)
    config = _compose_stored_config(tuple(overrides)) | dict(config_changes)
    (directory / "config.yaml").write_text(yaml.safe_dump({"format_version": 1, "identity": "0"} | config))
    scores = {}
    rows = []
    image_counts = {}
    for dataset, columns in image_scores.items():
        means = {metric: float(np.nanmean(values)) for metric, values in columns.items()}
        scores[dataset] = dict.fromkeys(PROTOCOLS, means)
        image_rows = np.transpose([*columns.values()] * len(PROTOCOLS)).tolist()
        rows += [[dataset, f"{prefix}{index}", *row] for index, row in enumerate(image_rows)]
        image_counts[dataset] = len(image_rows)
    header = ["dataset", "image", *(f"{protocol}/{metric}" for protocol in PROTOCOLS for metric in columns)]
    write_csv(directory / "per_image.csv", header, rows)
    result = json.loads((FIXTURE_DIRECTORY / "runs/binary_finished/result.json").read_text())
    result["backbone"]["weights"] = config["backbone"]["hub"]
    result |= {"task": config["task"]["name"], "scores": scores, "images": {"test": image_counts}}
    write_json(directory / "result.json", result | dict(result_changes))
    return directory


def compile_latex(paths, engine="pdflatex", class_options=""):
    """Compile a document that inputs `paths` to document.pdf, and return its log."""
    inputs = "\n".join(rf"\input{{{path}}}" for path in paths)
    preamble = rf"\documentclass[{class_options}]{{article}}\usepackage{{booktabs,adjustbox}}"
    Path("document.tex").write_text(f"{preamble}\n\\begin{{document}}\nText.\n{inputs}\n\\end{{document}}\n")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "document.tex"]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    assert process.returncode == 0, process.stdout[-2000:]
    return Path("document.log").read_text(errors="replace")
