import pytest
import torch

from lowlevel_seg.training.losses import BINARY_LOSSES


@pytest.mark.parametrize("loss_name", BINARY_LOSSES)
@pytest.mark.parametrize("label", [0.0, 1.0])
def test_binary_loss_has_gradient_for_single_class_batch(loss_name, label):
    for logit in (-200.0, 0.0, 200.0):
        logits = torch.full((2, 1, 4, 4), logit, requires_grad=True)
        loss = BINARY_LOSSES[loss_name](logits, torch.full_like(logits, label))
        loss.backward()
        assert loss.isfinite()
        assert logits.grad.isfinite().all()
        if logit == 0:
            expected_sign = -1 if label else 1
            assert (logits.grad.sign() == expected_sign).all()
