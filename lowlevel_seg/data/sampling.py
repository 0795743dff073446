"""The sample order of an epoch, which depends only on the seed and the epoch index."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch.utils.data import Sampler


class SampleRequest(NamedTuple):
    """A dataset index, with the random numbers that augment that sample."""

    sample_index: int
    flip: bool
    epoch: int
    crop_offset: tuple[float, ...] = (0, 0)  # vertical and horizontal, each in [0, 1)
    scale_jitter: tuple[float, ...] = (0, 0)  # height and width, each in [-1, 1)
    color_jitter: tuple[float, ...] = (0, 0, 0, 0)  # brightness, contrast, saturation and hue, each in [-1, 1)


class EpochSampler(Sampler[SampleRequest]):
    """Generates the augmentation parameters with the order, so that workers and resuming cannot change them."""

    def __init__(self, sample_count: int, seed: int, flip: bool, rank: int = 0, world_size: int = 1) -> None:
        self.sample_count = sample_count
        self.seed = seed
        self.flip = flip
        self.rank = rank
        self.world_size = world_size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Select the epoch that the next iteration yields."""
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(self.sample_count / self.world_size)

    def __iter__(self) -> Iterator[SampleRequest]:
        rng = np.random.default_rng([self.seed, self.epoch])
        padded_count = len(self) * self.world_size
        indices = np.resize(rng.permutation(self.sample_count), padded_count).tolist()
        flips = ((rng.random(padded_count) < 0.5) & self.flip).tolist()
        crop_offsets = rng.random((padded_count, 2)).tolist()
        scale_jitters = rng.uniform(-1, 1, (padded_count, 2)).tolist()
        color_jitters = rng.uniform(-1, 1, (padded_count, 4)).tolist()
        requests = [
            SampleRequest(
                indices[offset],
                flips[offset],
                self.epoch,
                tuple(crop_offsets[offset]),
                tuple(scale_jitters[offset]),
                tuple(color_jitters[offset]),
            )
            for offset in range(self.rank, padded_count, self.world_size)
        ]
        return iter(requests)
