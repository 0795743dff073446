"""The `negatives` and `threshold` keys of `score`, and its curves."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score

from lowlevel_seg.visualization import curves
from tests.support.commands import assert_contains, get_error_message, read_csv_rows, read_json, run_command
from tests.support.images import generate_mask, generate_region, save_image

POSITIVE_PEAKS = {"first": [250, 160, 140, 100], "second": [200, 200, 130, 130]}
NEGATIVE_PEAKS = {"first": [0, 140, 170], "second": [130, 20, 20]}
ARGUMENTS = ["task=forgery", "masks=masks", "size=64", "resamples=100", "metrics=[f1,mae,false_positive_rate]"]
BOTH_METHODS = "predictions=[first,second]"
BOTH_NEGATIVES = "negatives=[authentic_first,authentic_second]"


@pytest.fixture(autouse=True)
def _prediction_directories():
    """Write predictions that are 90 on the background. The negatives reuse their names, at other sizes."""
    for method, peaks in POSITIVE_PEAKS.items():
        for index, peak in enumerate(peaks):
            save_image(generate_mask(), f"masks/{index}.png")
            save_image(Image.fromarray(np.where(generate_region(), peak, 90).astype(np.uint8)), f"{method}/{index}.png")
        for index, peak in enumerate(NEGATIVE_PEAKS[method]):
            prediction = np.zeros((10, len(method)), np.uint8)
            prediction[0] = peak
            save_image(Image.fromarray(prediction), f"authentic_{method}/{index}.png")


def run_score(*arguments):
    run_command("score", *ARGUMENTS, *arguments, "output=scores.json")
    return read_json("scores.json")


def test_score_negatives_equal_sklearn_and_keep_pixel_scores(capsys):
    plain_summary = run_score(BOTH_METHODS, "threshold=0.6")
    summary = run_score(BOTH_METHODS, "threshold=0.6", BOTH_NEGATIVES)
    assert [summary[key] for key in ("images", "negatives", "empty_masks", "image_threshold")] == [4, 3, 0, 0.6]
    assert "4 images, 3 negatives, threshold 0.6" in capsys.readouterr().out
    labels = np.arange(7) < 4
    for method, record in summary["methods"].items():
        plain_record = plain_summary["methods"][method]
        peaks = np.array(POSITIVE_PEAKS[method] + NEGATIVE_PEAKS[method])
        is_detected = peaks > 153
        assert record["scores"]["masks"]["standard"] == {
            "f1": is_detected[labels].mean(),
            "mae": plain_record["scores"]["masks"]["standard"]["mae"],
            "false_positive_rate": pytest.approx(is_detected[~labels].mean() / 10),
            "image_auc": pytest.approx(roc_auc_score(labels, peaks)),
            "image_f1": pytest.approx(f1_score(labels, is_detected)),
            "image_false_positive_rate": pytest.approx(is_detected[~labels].mean()),
        }
        intervals = record["intervals"]["masks"]["standard"]
        assert intervals["mae"] == plain_record["intervals"]["masks"]["standard"]["mae"]
        assert intervals["image_auc"][0] < roc_auc_score(labels, peaks) <= intervals["image_auc"][1]
    assert [row["image"] for row in read_csv_rows("scores.csv")][3:5] == ["3", "negatives/0"]


def test_score_ranks_worst_images_by_image_metric():
    summary = run_score("predictions=first", "negatives=authentic_first", "metrics=image_auc")
    assert (summary["image_threshold"], "threshold" in summary) == (0.5, False)
    assert Image.open("scores-worst.png").height > 6 * 149  # 6 rows, though only 4 images have a mask


def test_score_plots_curves_against_threshold_of_predict(monkeypatch):
    figures = []
    monkeypatch.setattr(curves, "render_figure", lambda figure: figures.append(figure) or Image.new("RGB", (1, 1)))
    run_score("predictions=first")
    lines = {axes.get_ylabel(): axes.lines[0] for axes in figures[0].axes if axes.get_xlabel() == "threshold"}
    assert list(lines) == ["precision", "recall", "F1"]
    thresholds, f1 = lines["F1"].get_data()
    assert [int(255 * threshold) for threshold in thresholds[f1 == 1]] == list(range(90, 100))


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        ([BOTH_METHODS, "negatives=authentic_first"], ["negatives", "1", "expected 2"]),
        ([BOTH_METHODS, BOTH_NEGATIVES], ["negatives=authentic_second", "no prediction for 2"]),
        (["predictions=first", "negatives=first"], ["negatives=first", "0.png"]),
        (["predictions=first", "negatives=empty"], ["negatives=empty"]),
    ],
)
def test_score_rejects_invalid_negatives(arguments, expected_fragments):
    Path("authentic_second/2.png").unlink()
    Path("empty").mkdir()
    assert_contains(get_error_message("score", *ARGUMENTS, *arguments), *expected_fragments)
