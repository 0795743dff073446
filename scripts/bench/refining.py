"""Times refinement of a 1080p image with 1,000 anchors against a `SamPredictor` loop. Both run the encoder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from scipy import ndimage, special
from segment_anything import SamPredictor, sam_model_registry

from lowlevel_seg.refine import Refiner
from lowlevel_seg.refine.anchors import compute_normalized_entropy, find_uncertain_regions, sample_anchors
from lowlevel_seg.refine.weights import load_sam
from scripts.bench.harness import run_benchmark
from scripts.bench.sam_baseline import refine_with_sam_predictor

WIDTH = 1920
HEIGHT = 1080
CLASS_COUNT = 18


def _generate_inputs() -> tuple[np.ndarray, np.ndarray]:
    """Return a scikit-image sample image (H, W, 3) and smooth, seeded probabilities (classes, H, W)."""
    image = np.array(Image.fromarray(skimage.data.coffee()).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))
    noise = np.random.default_rng(0).standard_normal((CLASS_COUNT, HEIGHT // 40, WIDTH // 40), np.float32)
    return image, special.softmax(6 * ndimage.zoom(noise, (1, 40, 40), order=1), 0)


def _create_sam(device: str):
    return load_sam(Refiner.preset().config.weights) if device == "cpu" else _create_seeded_sam(device)


@torch.no_grad()
def _create_seeded_sam(device: str):
    """Create SAM ViT-B with seeded weights, shifted so that about one of each point's three masks passes the filter."""
    torch.manual_seed(0)
    sam = sam_model_registry["vit_b"]().to(device).eval()
    decoder = sam.mask_decoder
    score_layer = decoder.iou_prediction_head.layers[-1]
    score_layer.weight.mul_(0.1)
    score_layer.bias.copy_(torch.tensor([0, 1.0, 0.9, 0.5]))
    # Channel 0 becomes the constant GELU(10) = 10, through which each mask's logits get a bias.
    decoder.output_upscaling[3].weight[:, 0] = 0
    decoder.output_upscaling[3].bias[0] = 10
    mask_layers = [mlp.layers[-1] for mlp in decoder.output_hypernetworks_mlps[1:]]
    for layer in mask_layers:
        layer.weight[0] = layer.bias[0] = 0
    predictor = SamPredictor(sam)
    image, _ = _generate_inputs()
    predictor.set_image(image)
    logits, _, _ = predictor.predict(np.array([[WIDTH // 2, HEIGHT // 2]]), np.ones(1), return_logits=True)
    for layer, mask_logits, area_fraction in zip(mask_layers, logits, (0.002, 0.05, 0.2), strict=True):
        layer.bias[0] = -float(np.quantile(mask_logits, 1 - area_fraction)) / 10
    return sam


def _set_up_baseline(device: str, output_path: Path) -> Callable[[], object]:
    image, probabilities = _generate_inputs()
    sam = _create_sam(device)
    config = Refiner.preset("sam_paper").config
    regions = find_uncertain_regions(compute_normalized_entropy(probabilities), config.window, config.entropy)
    anchors = sample_anchors(regions, config.anchors, config.seed)
    labels = probabilities.argmax(0)
    max_area = config.area * labels.size
    return lambda: np.save(output_path, refine_with_sam_predictor(sam, image, labels, anchors, config.score, max_area))


def _set_up_refiner(device: str, output_path: Path) -> Callable[[], object]:
    image, probabilities = _generate_inputs()
    refiner = Refiner.preset("sam_paper", sam=_create_sam(device))
    return lambda: np.save(output_path, refiner(image, probabilities).labels)


def benchmark_refinement(temporary_directory: Path, device: str, repeats: int, warm_ups: int) -> None:
    """Time both implementations on `device`, and print the fraction of pixels on which they agree."""
    baseline_path = temporary_directory / "baseline.npy"
    refiner_path = temporary_directory / "refiner.npy"
    candidates = {
        "a SamPredictor loop": partial(_set_up_baseline, device, baseline_path),
        "refine": partial(_set_up_refiner, device, refiner_path),
    }
    run_benchmark(f"Refining a {WIDTH}x{HEIGHT} image with 1,000 anchors, {device}", candidates, 1, repeats, warm_ups)
    refined_labels = np.load(refiner_path)
    _, probabilities = _generate_inputs()
    equal_fraction = np.mean(refined_labels == np.load(baseline_path))
    changed_fraction = np.mean(refined_labels != probabilities.argmax(0))
    print(f"The labels agree on {equal_fraction:.4%} of the pixels; {changed_fraction:.2%} changed.\n")


def run_benchmarks(temporary_directory: Path) -> None:
    """Run the benchmark on the CPU."""
    benchmark_refinement(temporary_directory, "cpu", repeats=1, warm_ups=0)
