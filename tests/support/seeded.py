"""Tensors that depend only on their names, so that a stored format can be tested with no stored weights."""

import zlib

import numpy as np
import torch


def generate_tensor(name, shape):
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if len(shape) > 1:
        return torch.from_numpy(values * 2 / np.sqrt(np.prod(shape[1:]))).float()
    center = 0 if name.endswith(("bias", "mean")) else 1
    return torch.from_numpy(0.2 * values + center).float()


def generate_state_dict(shapes):
    return {name: generate_tensor(name, shape) for name, shape in shapes.items()}
