"""The whole `score` command, against a PySODMetrics loop over the same files."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

from scripts.bench.harness import make_python_command, run_benchmark
from scripts.bench.models import generate_samples

WIDTH = 1024
HEIGHT = 768

_BASELINE_SCRIPT = """
import sys, pathlib, cv2, py_sod_metrics as sod
metrics = [sod.Smeasure(), sod.Emeasure(), sod.WeightedFmeasure(), sod.MAE()]
for mask_path in sorted(pathlib.Path(sys.argv[1], "masks").iterdir()):
    prediction = cv2.imread(f"{sys.argv[1]}/predictions/{mask_path.name}", cv2.IMREAD_GRAYSCALE)
    mask = cv2.imread(str(mask_path), cv2.IMREAD_GRAYSCALE)
    for metric in metrics:
        metric.step(prediction, mask)
print([metric.get_results() for metric in metrics])
"""


def _write_predictions_and_masks(root: Path, image_count: int) -> None:
    rng = np.random.default_rng(0)
    for subdirectory in ("predictions", "masks"):
        (root / subdirectory).mkdir(parents=True)
    for sample in generate_samples("shadow", image_count, 128):
        foreground = sample.read_mask().pixels.astype(np.float32)
        noise = cv2.resize(rng.normal(0, 2, (12, 12)), foreground.shape, interpolation=cv2.INTER_CUBIC)
        probabilities = 1 / (1 + np.exp(5 - 10 * cv2.GaussianBlur(foreground, (0, 0), 2) + noise))
        mask = cv2.resize(foreground, (WIDTH, HEIGHT)) > 0.5
        prediction = cv2.resize(probabilities, (WIDTH, HEIGHT))
        cv2.imwrite(str(root / f"masks/{sample.name}.png"), mask.astype(np.uint8) * 255)
        cv2.imwrite(str(root / f"predictions/{sample.name}.png"), (prediction * 255).astype(np.uint8))


def run_benchmarks(directory: Path) -> None:
    """Time the scoring of 60 and 600 predictions."""
    for image_count, round_count in ((60, 3), (600, 1)):
        root = directory / str(image_count)
        _write_predictions_and_masks(root, image_count)
        command = ["-m", "lowlevel_seg.score", "task=camouflage"]
        command += [f"predictions={root}/predictions", f"masks={root}/masks", f"output={root}/scores.json"]
        candidates = {
            "PySODMetrics: S, E, weighted F, MAE": partial(make_python_command, "-c", _BASELINE_SCRIPT, root),
            "score: ten metrics, both protocols, all files": partial(make_python_command, *command),
        }
        title = f"Scoring {image_count} predictions of {WIDTH}x{HEIGHT}, whole command"
        run_benchmark(title, candidates, rounds=round_count, repeats=1, warm_ups=0)
