import pytest
import torch

from lowlevel_seg.acceleration.precision import disable_tf32


@pytest.fixture(autouse=True)
def _require_gpu():
    if not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture
def _full_precision():
    with disable_tf32():
        yield
