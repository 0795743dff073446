"""The forgery metrics under both protocols, against scikit-learn on each image."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit
from sklearn.metrics import precision_recall_curve, roc_auc_score

from lowlevel_seg.metrics import Scorer
from lowlevel_seg.resize import resize_bilinear, resize_mask
from scripts.bench.harness import run_benchmark

IMAGE_COUNT = 40
INPUT_SIZE = 256


def _generate_logits_and_masks(mask_shape: tuple[int, int]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    logits = []
    masks = []
    for seed in range(IMAGE_COUNT):
        coarse_field = np.random.default_rng(seed).standard_normal((6, 6, 2), np.float32)
        field = cv2.resize(coarse_field, (INPUT_SIZE, INPUT_SIZE), interpolation=cv2.INTER_CUBIC)
        signal = field[..., 0]
        noise = field[..., 1]
        logits.append(3 * signal + 2 * noise - 3)
        masks.append(resize_mask(signal > np.quantile(signal, 0.9), mask_shape))
    return logits, masks


def _score_with_sklearn(logits: np.ndarray, mask: np.ndarray) -> list[float]:
    resized_mask = resize_mask(mask, logits.shape).ravel()
    precision, recall, _ = precision_recall_curve(resized_mask, expit(logits).ravel())
    paper_f1 = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    paper_auc = roc_auc_score(resized_mask, logits.ravel())

    resized_logits = resize_bilinear(logits, mask.shape).ravel()
    standard_f1 = 2 * np.sum(resized_logits[mask.ravel()] > 0) / (np.sum(resized_logits > 0) + mask.sum())
    standard_auc = roc_auc_score(mask.ravel(), resized_logits)
    return [paper_f1, paper_auc, standard_f1, standard_auc]


def set_up_baseline(mask_shape: tuple[int, int]) -> Callable[[], object]:
    """Return a function that scores every image with scikit-learn."""
    logits, masks = _generate_logits_and_masks(mask_shape)
    return lambda: np.mean(list(map(_score_with_sklearn, logits, masks)), 0)


def set_up_scorer(mask_shape: tuple[int, int]) -> Callable[[], object]:
    """Return a function that scores every image with `Scorer`."""
    logits, masks = _generate_logits_and_masks(mask_shape)

    def compute_scores() -> object:
        scorer = Scorer(["f1", "auc"], logits=True)
        scorer.update(logits, masks)
        return scorer.compute()

    return compute_scores


def run_benchmarks(directory: Path) -> None:
    """Time the metrics at two mask sizes."""
    for height, width in ((256, 384), (768, 1024)):
        candidates = {
            "scikit-learn": partial(set_up_baseline, (height, width)),
            "Scorer": partial(set_up_scorer, (height, width)),
        }
        title = f"F1 and AUC of {IMAGE_COUNT} predictions with masks of {width}x{height}"
        run_benchmark(title, candidates, rounds=1, repeats=2, warm_ups=0)
