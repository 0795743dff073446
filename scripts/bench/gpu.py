"""Training, prediction and refinement on a GPU, against eager fp32. Weights are seeded, so no network is needed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import lowlevel_seg
from scripts.bench import refining
from scripts.bench.harness import run_benchmark
from scripts.bench.models import build_baseline_segformer, save_mit_b4_evp
from scripts.bench.training import INPUT_SIZE, set_up_baseline_step, set_up_train_command

# The harness synchronizes after each iteration, which a training loop does not do after each step.
STEPS_PER_ITERATION = 10


def _generate_images(batch_size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=(batch_size, INPUT_SIZE, INPUT_SIZE, 3), dtype=np.uint8)


def set_up_baseline_training(**options: bool) -> Callable[[], object]:
    """Return a function that runs the baseline's training steps."""
    run_step = set_up_baseline_step("cuda", **options)
    return lambda: [run_step() for _ in range(STEPS_PER_ITERATION)]


def set_up_baseline_prediction(batch_size: int, autocast: bool = False) -> Callable[[], object]:
    """Return a function that predicts one batch with the baseline."""
    model = build_baseline_segformer().cuda().eval()
    images = torch.from_numpy(_generate_images(batch_size))

    @torch.inference_mode()
    def predict_batch() -> np.ndarray:
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            logits = model(images.cuda().permute(0, 3, 1, 2) / 255).logits
        return torch.nn.functional.interpolate(logits.float(), INPUT_SIZE, mode="bilinear").sigmoid().cpu().numpy()

    return predict_batch


def set_up_prediction(model_path: Path, batch_size: int, speed: str) -> Callable[[], object]:
    """Return a function that predicts one batch with `lowlevel_seg.load`."""
    predictor = lowlevel_seg.load(model_path, device="cuda", speed=speed)
    return partial(predictor.predict, list(_generate_images(batch_size)), batch_size=batch_size)


def benchmark_training(directory: Path) -> None:
    """Time training steps at both speeds."""
    set_up_training = partial(set_up_train_command, directory, steps_per_iteration=STEPS_PER_ITERATION)
    candidates = {
        "transformers, fp32": set_up_baseline_training,
        "transformers, bf16 autocast": partial(set_up_baseline_training, autocast=True),
        "transformers, bf16 and torch.compile": partial(set_up_baseline_training, autocast=True, compiled=True),
        "train speed=exact": partial(set_up_training, "speed=exact"),
        "train speed=fast": partial(set_up_training, "speed=fast"),
    }
    run_benchmark(f"{STEPS_PER_ITERATION} training steps on a GPU", candidates, rounds=1, repeats=5, warm_ups=1)


def benchmark_prediction(directory: Path) -> None:
    """Time prediction at both speeds and two batch sizes."""
    model_path = save_mit_b4_evp(directory)
    for batch_size in (1, 32):
        candidates = {
            "transformers, fp32": partial(set_up_baseline_prediction, batch_size),
            "transformers, bf16 autocast": partial(set_up_baseline_prediction, batch_size, autocast=True),
            "predict, speed=exact": partial(set_up_prediction, model_path, batch_size, "exact"),
            "predict, speed=fast": partial(set_up_prediction, model_path, batch_size, "fast"),
        }
        run_benchmark(f"Prediction on a GPU, batch {batch_size}", candidates, rounds=1, repeats=20, warm_ups=3)


def run_benchmarks(directory: Path) -> None:
    """Run the GPU benchmarks, if there is a GPU."""
    if not torch.cuda.is_available():
        print("GPU benchmarks skipped: no CUDA device.\n")
        return
    benchmark_training(directory)
    benchmark_prediction(directory)
    refining.benchmark_refinement(directory, "cuda", repeats=1, warm_ups=1)
