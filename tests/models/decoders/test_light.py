import pytest
import torch

from tests.support import configs


@pytest.mark.parametrize(("task", "prior"), [("camouflage", 0.1), ("defocus", 0.5)])
def test_light_decoder_initially_predicts_task_prior(task, prior):
    segmenter = configs.build_model(f"task={task}", "backbone=tiny_dinov2").eval()
    probabilities = segmenter(torch.rand(2, 3, 64, 64)).sigmoid()
    assert probabilities.mean().item() == pytest.approx(prior, abs=0.04)
