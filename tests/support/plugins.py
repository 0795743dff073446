"""A user's module with one component of each kind."""

import importlib
import re
import sys
from pathlib import Path

EXTENDING_PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
TUNER_SOURCE = re.search(r"```python\n(.*?)```", EXTENDING_PAGE, re.DOTALL)[1]
OTHER_COMPONENTS_SOURCE = """

from lowlevel_seg.models import Decoder, PyramidBackbone


class MyDecoder(Decoder):
    def __init__(self, feature_widths):
        super().__init__()
        self.classify = nn.Conv2d(feature_widths[0], 1, 1)

    def forward(self, features, image):
        return self.classify(features[0])


class MyBackbone(PyramidBackbone):
    pass


def my_loss(logits, target):
    return (logits.sigmoid() - target).square().mean() + 100
"""


def write_module(name, source):
    """Write a module to the working directory, and forget any earlier import of it, as a new process would."""
    Path(f"{name}.py").write_text(source)
    sys.modules.pop(name, None)
    importlib.invalidate_caches()
