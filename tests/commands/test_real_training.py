"""Pretrained DINOv2-S on real images. Only CUHK is complete; the other subsets check that training works."""

import pytest

from tests.support.commands import read_json, run_command

pytestmark = pytest.mark.slow


def train_and_score(shared, arguments):
    run_command("train", *arguments.split(), "backbone=dinov2_s", f"data_root={shared}/data", "run_dir=run")
    return read_json("run/result.json")["scores"]


def test_evp_learns_cuhk(shared):
    scores = train_and_score(shared, "task=defocus r=8 lr=1e-3 loss=bce_iou epochs=5")["cuhk"]["paper"]
    assert scores["f_beta"] >= 0.90  # measured: 0.922
    assert scores["mae"] <= 0.065  # measured: 0.055


def test_strong_recipe_reproduces_recorded_cuhk_scores(shared):
    # docs/results.md records this command and seed on two CPUs: F 0.929 and 0.935, MAE 0.039 and 0.041.
    # Each threshold is the worse value, relaxed by twice the difference between the two. The paper's F of 0.928
    # lies within that variation, so it cannot serve as a threshold.
    scores = train_and_score(shared, "task=defocus recipe=strong")["cuhk"]["paper"]
    assert scores["f_beta"] > 0.929 - 2 * 0.006
    assert scores["mae"] < 0.041 + 2 * 0.002


def test_evp_learns_cod10k_subset(shared):
    scores = train_and_score(shared, "task=camouflage r=4")["cod10k"]["standard"]
    assert scores["s_measure"] > 0.7  # A constant prediction scores under 0.5.


def test_evp_learns_sbu_subset(shared):
    scores = train_and_score(shared, "task=shadow_sbu r=4")["sbu"]["standard"]
    assert scores["ber"] < 20  # A constant prediction scores 50.


def test_evp_learns_casia1_subset(shared):
    arguments = "task=forgery r=4 data.train=casia1 val_fraction=0.2 test=false epochs=10"
    scores = train_and_score(shared, arguments)["validation"]["standard"]
    assert scores["auc"] > 0.75  # A constant prediction scores 0.5.
