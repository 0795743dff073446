"""Real predictions, against the EVP authors' functions, PySODMetrics, scikit-learn and SINet's MATLAB toolbox."""

import pytest

from tests.support.commands import read_json, run_command

SINET_PUBLISHED_SCORES = {
    "s_measure": 0.960,
    "weighted_f": 0.956,
    "mae": 0.023,
    "e_adaptive": 0.983,
    "e_measure": 0.972,
    "e_max": 0.985,
    "f_adaptive": 0.978,
    "f_mean": 0.960,
    "f_max": 0.982,
}


@pytest.mark.parametrize("task", ["camouflage", "shadow", "defocus", "forgery"])
def test_score_matches_reference_on_cuhk_predictions(task, shared):
    run_command(
        "score",
        f"task={task}",
        f"predictions={shared}/data/predictions/PRNet-CUHK",
        "dataset=cuhk",
        f"data_root={shared}/data",
        "size=320",
        "output=scores.json",
    )
    actual = read_json("scores.json")["scores"]["cuhk"]
    for protocol, scores_by_task in read_json(shared / "reference/metrics.json").items():
        for metric, expected in scores_by_task[task].items():
            tolerance = 1e-2 if metric == "ber" else 1e-4  # BER is in percent
            assert actual[protocol][metric] == pytest.approx(expected, abs=tolerance)


def test_score_matches_published_sinet_scores(shared):
    directory = shared / "data/predictions/SINet-COD10K"
    run_command(
        "score", "task=camouflage", f"predictions={directory}/maps", f"masks={directory}/masks", "output=scores.json"
    )
    scores = read_json("scores.json")["scores"]["masks"]["standard"]
    assert {metric: round(scores[metric], 3) for metric in SINET_PUBLISHED_SCORES} == SINET_PUBLISHED_SCORES
