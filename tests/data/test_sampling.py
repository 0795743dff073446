"""The order of training samples, and their sharding across processes."""

import math

from hypothesis import given
from hypothesis import strategies as st

from lowlevel_seg.data.sampling import EpochSampler


def list_requests(sample_count=30, seed=0, epoch=0, flip=True, rank=0, world_size=1):
    """Return one epoch's (index, is_flipped) pairs."""
    sampler = EpochSampler(sample_count, seed, flip, rank, world_size)
    sampler.set_epoch(epoch)
    return [(request.sample_index, request.flip) for request in sampler]


@given(st.integers(1, 60), st.integers(1, 4), st.integers(0, 99))
def test_sampler_shards_are_equal_in_length_and_cover_every_sample(sample_count, world_size, seed):
    sampled_indices = set()
    for rank in range(world_size):
        requests = list_requests(sample_count, seed, rank=rank, world_size=world_size)
        assert len(requests) == math.ceil(sample_count / world_size)
        sampled_indices.update(index for index, _ in requests)
    assert sampled_indices == set(range(sample_count))


def test_sampler_order_is_determined_by_seed_and_epoch():
    assert list_requests() == list_requests()
    assert list_requests() != list_requests(epoch=1) != list_requests(seed=1) != list_requests()


def test_sampler_never_flips_when_flip_is_false():
    assert not any(is_flipped for _, is_flipped in list_requests(flip=False))
