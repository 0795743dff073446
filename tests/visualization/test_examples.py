"""`predictions.png`: its error colors, scores and legend."""

import numpy as np
import pytest
from PIL import Image

from lowlevel_seg.evaluation import examples
from lowlevel_seg.visualization.examples import draw_examples
from lowlevel_seg.visualization.label_errors import create_error_legend, draw_label_errors
from tests.support.commands import read_csv_rows, read_json, run_command


@pytest.mark.parametrize(
    ("background_label", "expected"),
    [
        (0, ["correct background", "false positive", "false negative", "correct", "wrong class", "ignored", "ignored"]),
        (None, ["correct", "wrong class", "wrong class", "correct", "wrong class", "ignored", "ignored"]),
    ],
)
def test_draw_label_errors_uses_colors_of_legend(background_label, expected):
    labels = np.array([[0, 1, 0, 1, 2, 0, 1]], np.uint8)
    target = np.array([[0, 0, 1, 1, 1, 255, 255]], np.uint8)
    legend = create_error_legend(2, background_label is not None, has_void=True)
    labels_by_color = {entry.color: entry.label for entry in legend}
    (colors,) = np.asarray(draw_label_errors(labels, target, background_label)).tolist()
    assert [labels_by_color[tuple(color)] for color in colors] == expected
    assert set(labels_by_color.values()) == set(expected)


def test_evaluate_draws_errors_with_scores_of_per_image_csv(model, monkeypatch):
    drawn_examples = []

    def record_examples(items):
        drawn_examples.extend(items)
        return draw_examples(items)

    monkeypatch.setattr(examples, "draw_examples", record_examples)
    run_command("evaluate", f"model={model}", "output=evaluation", "trainer.accelerator=cpu")

    expected_scores = [float(row["standard/ber"]) for row in read_csv_rows("evaluation/per_image.csv")]
    assert [example.score for example in drawn_examples] == pytest.approx(expected_scores, abs=0.05)
    assert f"ber {drawn_examples[0].score:.3f}" in drawn_examples[0].create_panels()[3].caption

    grid = Image.open("evaluation/predictions.png")
    columns = read_json("evaluation/result.json")["examples"]["columns"]
    bottom = 6 + 5 * 250
    assert columns == {
        name: [6 + 230 * index, 0, 230 * (index + 1), bottom]
        for index, name in enumerate(["image", "mask", "prediction", "errors"])
    }
    legend_colors = {color for _, color in grid.crop((0, bottom, *grid.size)).getcolors(1000)}
    assert legend_colors >= {(255, 0, 0), (0, 0, 255)}
