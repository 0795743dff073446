"""Interrupt training at a chosen point by making the loss NaN."""

import itertools
import math
import re

import pytest

from lowlevel_seg.training import losses
from tests.support.commands import TINY, get_error_message


def run_training_until_nan(run_dir, *arguments, loss_name, finite_call_count, expected_epoch):
    """Train with a loss that is NaN after `finite_call_count` calls, and assert that `expected_epoch` fails."""
    registry = losses.BINARY_LOSSES if loss_name in losses.BINARY_LOSSES else losses.MULTICLASS_LOSSES
    original_loss = registry[loss_name]
    call_indices = itertools.count()

    def compute_loss(logits, target):
        scale = 1 if next(call_indices) < finite_call_count else math.nan
        return original_loss(logits, target) * scale

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry, loss_name, compute_loss)
        message = get_error_message("train", *TINY, *arguments, f"run_dir={run_dir}")
    assert "loss" in message
    assert re.search(rf"epoch\W+{expected_epoch}\b", message), message
