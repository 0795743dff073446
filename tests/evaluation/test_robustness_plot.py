"""The lines and labels of the robustness plot."""

import numpy as np

from lowlevel_seg.visualization import figures, robustness


def create_points(levels, scores):
    return [
        {"level": level, "scores": {"standard": {"f1": score}}} for level, score in zip(levels, scores, strict=True)
    ]


def test_robustness_plot_has_one_curve_per_model_and_perturbation(monkeypatch):
    monkeypatch.setattr(robustness, "render_figure", lambda figure: (figure, figures.render_figure(figure)))
    curves_by_model = {
        "_first": {"jpeg": create_points([None, 100, 50], [0.9, 0.8, 0.3])},
        r"$\second$": {
            "jpeg": create_points([None, 50], [0.7, None]),
            "resize": create_points([None, 0.5], [0.7, 0.6]),
        },
    }
    figure, image = robustness.draw_robustness_curves(curves_by_model, "f1", "test")
    jpeg_axes, resize_axes = figure.axes
    assert [label.get_text() for label in jpeg_axes.get_xticklabels()] == ["clean", "100", "50"]
    np.testing.assert_array_equal(jpeg_axes.lines[0].get_xydata(), [[0, 0.9], [1, 0.8], [2, 0.3]])
    np.testing.assert_array_equal(jpeg_axes.lines[1].get_xydata(), [[0, 0.7], [2, np.nan]])
    assert resize_axes.lines[1].get_color() == jpeg_axes.lines[1].get_color()
    assert [text.get_text().strip() for text in jpeg_axes.get_legend().texts] == list(curves_by_model)
    assert image.mode == "RGB"
