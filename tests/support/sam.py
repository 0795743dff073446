"""A miniature SAM with seeded weights, and probabilities to refine."""

from functools import partial

import numpy as np
import torch
from scipy import ndimage, special
from segment_anything.modeling import ImageEncoderViT, MaskDecoder, PromptEncoder, Sam, TwoWayTransformer


def build_tiny_sam():
    encoder = ImageEncoderViT(
        img_size=128,
        embed_dim=32,
        depth=2,
        num_heads=2,
        out_chans=32,
        norm_layer=partial(torch.nn.LayerNorm, eps=1e-6),
        use_rel_pos=True,
        window_size=3,
        global_attn_indexes=[1],
    )
    transformer = TwoWayTransformer(depth=2, embedding_dim=32, num_heads=4, mlp_dim=64)
    decoder = MaskDecoder(transformer_dim=32, transformer=transformer, iou_head_hidden_dim=32)
    return Sam(encoder, PromptEncoder(32, (8, 8), (128, 128), 16), decoder).eval()


def build_seeded_sam(seed=6):
    """Build a tiny SAM in which the first two of each point's three scores are above 0.7."""
    torch.manual_seed(seed)
    sam = build_tiny_sam()
    with torch.no_grad():
        for parameter in sam.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
        score_layer = sam.mask_decoder.iou_prediction_head.layers[-1]
        score_layer.weight.mul_(0.1)
        score_layer.bias.copy_(torch.tensor([0, 1.0, 0.9, 0.5]))
    return sam


def generate_probabilities(shape, class_count, seed=0):
    """Generate spatially smooth probabilities (class_count, *shape)."""
    noise = np.random.default_rng(seed).normal(size=(class_count, *shape))
    return special.softmax(12 * ndimage.gaussian_filter(noise, (0, 3, 3)), 0).astype(np.float32)


def encode_one_hot(labels, class_count):
    """Convert class ids to probabilities (class_count, *labels.shape) with zero entropy."""
    return np.moveaxis(np.eye(class_count, dtype=np.float32)[labels], -1, 0)
