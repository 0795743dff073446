"""Model perturbation, short training runs and an unsafe pickle."""

import torch

from lowlevel_seg.models import DecoderOnly
from lowlevel_seg.training.losses import BINARY_LOSSES


class PicklePayload:
    """Creates the file `ran` in the working directory if it is unpickled."""

    def __reduce__(self):
        return open, ("ran", "w")


def perturb_parameters(net):
    """Add noise to every parameter, since initial zeros and ones would hide errors, and return `net` in eval mode."""
    with torch.no_grad():
        for parameter in net.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return net.eval()


def train_few_steps(segmenter, steps=2):
    """Train a binary model on random batches, and keep the last step's gradients."""
    optimizer = torch.optim.AdamW([parameter for parameter in segmenter.parameters() if parameter.requires_grad], 1e-2)
    for _ in range(steps):
        optimizer.zero_grad()
        logits = segmenter(torch.rand(4, 3, 48, 48))
        BINARY_LOSSES["bce_iou"](logits, torch.rand(4, 1, 48, 48).round()).backward()
        optimizer.step()


@torch.no_grad()
def extract_features(backbone, image):
    """Run the backbone in eval mode, with no edits."""
    return backbone.eval()(image, DecoderOnly(backbone.stages))
