"""Pretrained Swin-T and Hiera-T on the complete CUHK dataset."""

import pytest

from tests.support.commands import read_json, run_command


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["swin_t", "sam2_t"])
def test_evp_learns_cuhk_in_two_epochs(backbone, shared):
    arguments = "task=defocus tuner=evp size=224 epochs=2 lr=1e-3 loss=bce_iou logger=none workers=0"
    run_command("train", *arguments.split(), f"backbone={backbone}", f"data_root={shared}/data", "run_dir=run")
    assert read_json("run/result.json")["scores"]["cuhk"]["paper"]["f_beta"] > 0.85
