"""Compares the graphed loss with the eager one, on any device."""

import copy

import torch

from lowlevel_seg.acceleration.graphed_loss import GraphedLoss
from lowlevel_seg.training.losses import bce_iou
from tests.support import configs

MODEL_OVERRIDES = [
    f"backbone={backbone} tuner={tuner}" for backbone in configs.TINY_BACKBONES for tuner in configs.TUNERS
]
TIERED_MODEL_OVERRIDES = configs.list_backbone_tuner_cases(
    lambda backbone, tuner: [f"backbone={backbone} tuner={tuner}"]
)
CUE_OVERRIDES = [
    f"backbone=tiny_mit tuner.cue={cue}" for cue in ("lowpass", "highpass_cross", "gaussian", "noise", "zeros")
]


def build_perturbed_model(overrides, device):
    """Build a model whose zero-initialized layers are not zero, so that every parameter has a gradient."""
    model = configs.build_model(*overrides.split(), "decoder.width=8")
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
    return model.to(device).train()


def generate_batch(batch_size, device):
    images = torch.randint(256, (batch_size, 64, 64, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    masks = torch.rand(batch_size, 1, 64, 64) > 0.7
    return images.to(device), masks.to(device)


def flatten_gradients(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters() if parameter.requires_grad])


def assert_graph_matches_eager(overrides, device, autocast_dtype=None, tolerance=1e-4):
    """Run two optimizer steps of two accumulated batches each, with dropout and a short last batch."""
    eager_model = build_perturbed_model(overrides, device)
    graphed_model = copy.deepcopy(eager_model)

    def compute_eager_loss(images, masks):
        with torch.autocast(device, autocast_dtype, enabled=autocast_dtype is not None):
            return bce_iou(eager_model(images).float(), masks.float())

    loss_functions = {eager_model: compute_eager_loss}
    loss_functions[graphed_model] = GraphedLoss(graphed_model, bce_iou, autocast_dtype)
    for seed, batch_sizes in enumerate([(3, 3), (2, 3)]):
        batches = [generate_batch(batch_size, device) for batch_size in batch_sizes]
        losses = []
        for model, compute_loss in loss_functions.items():
            torch.manual_seed(seed)
            model.zero_grad()
            for batch in batches:
                losses.append(compute_loss(*batch))
                (losses[-1] / 2).backward()
        torch.testing.assert_close(losses[2:], losses[:2], rtol=tolerance, atol=0)
        actual = flatten_gradients(graphed_model)
        expected = flatten_gradients(eager_model)
        assert (actual - expected).norm() < tolerance * expected.norm()
        with torch.no_grad():  # The graph must read the updated parameters in the next step.
            for parameter, eager_parameter in zip(graphed_model.parameters(), eager_model.parameters(), strict=True):
                if parameter.requires_grad:
                    parameter.sub_(0.1 * eager_parameter.grad)
                    eager_parameter.sub_(0.1 * eager_parameter.grad)
    torch.testing.assert_close(graphed_model.state_dict(), eager_model.state_dict(), rtol=tolerance, atol=tolerance)
