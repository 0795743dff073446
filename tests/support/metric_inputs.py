"""Small masks whose scores can be derived analytically."""

import torch


def create_row_mask(row_count):
    """Return a float 10x10 tensor whose first `row_count` rows are 1."""
    return (torch.arange(10) < row_count)[:, None].expand(10, 10).float()


def compute_score(metric, predictions, masks):
    """Update `metric` with one batch, and return its score as a float."""
    metric.update(predictions, masks)
    return metric.compute().item()
