"""A digest changes with every edit that could change a component's behavior, and with nothing else."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from lightning.pytorch.callbacks import EarlyStopping

from lowlevel_seg.code_digests import hash_code
from tests.support.plugins import write_module

NOTEBOOK_SOURCE = """
import functools
import torch

SCALE = 1.5
WEIGHTS = torch.tensor([1.0, 2.0])

@functools.cache
def get_offset(offset=10):
    return offset

class Base(torch.nn.Module):
    def activate(self, x):
        return x.relu() if "a" in {"a", "b", "c"} else x

class Component(Base):
    depth = 3

    @property
    def width(self):
        return 64

    def forward(self, x):
        return [self.activate(x) * SCALE * WEIGHTS + get_offset() for _ in range(7)]

unrelated_value = 99
"""


def hash_notebook_class(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return hash_code(namespace["Component"])


@pytest.mark.parametrize(
    ("old", "new"),
    [("1.5", "2.5"), ("2.0]", "3.0]"), ("=10", "=11"), ("relu", "tanh"), ("= 3", "= 4"), ("64", "32"), ("(7)", "(8)")],
)
def test_digest_changes_with_notebook_edit(old, new):
    assert hash_notebook_class(NOTEBOOK_SOURCE.replace(old, new)) != hash_notebook_class(NOTEBOOK_SOURCE)


def test_digest_ignores_unrelated_notebook_edit():
    edited_source = "# A comment\n" + NOTEBOOK_SOURCE.replace("99", "98")
    assert hash_notebook_class(edited_source) == hash_notebook_class(NOTEBOOK_SOURCE)


@pytest.mark.usefixtures("my_method")
@pytest.mark.parametrize(
    "source",
    [
        "from my_helper import SCALE\ndef loss(x):\n    return x * SCALE",
        "import my_helper\ndef loss(x):\n    return x * my_helper.SCALE",
        "def loss(x):\n    from my_helper import SCALE\n    return x * SCALE",
    ],
)
def test_digest_covers_imported_user_module(source):
    digests = []
    for scale in (1, 2, 1):
        write_module("my_helper", f"SCALE = {scale}")
        write_module("my_method", source)
        digests.append(hash_code(importlib.import_module("my_method").loss))
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.usefixtures("my_method")
def test_digest_distinguishes_edited_file_from_reloaded_module():
    module = importlib.import_module("my_method")
    Path("my_method.py").write_text(Path("my_method.py").read_text().replace("GELU", "ReLU"))
    stale_digest = hash_code(module.MyTuner)
    assert hash_code(importlib.reload(module).MyTuner) != stale_digest


def test_digest_covers_arguments_of_library_object():
    first, second, third = (hash_code(EarlyStopping("loss", patience=count)) for count in (1, 2, 1))
    assert first == third != second


def test_digest_is_equal_across_processes():
    Path("component.py").write_text("class Component:\n    names = {'a', 'b', 'c'}\n    default = object()")
    program = "import component, lowlevel_seg.code_digests as d; print(d.hash_code(component.Component))"
    digests = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(digests) == 1


@pytest.mark.parametrize(
    "expression", ["argparse.Namespace(weight=VALUE)", "torch.nn.BCEWithLogitsLoss(pos_weight=torch.tensor(VALUE))"]
)
def test_digest_covers_parameters_in_library_object(expression):
    source = f"import argparse, torch\nstate = {expression}\ndef Component():\n    return state"
    first, second, third = (hash_notebook_class(source.replace("VALUE", value)) for value in ("1.0", "9.0", "1.0"))
    assert first == third != second


@pytest.mark.usefixtures("my_method")
def test_digest_covers_relative_import_in_function():
    Path("my_losses").mkdir()
    write_module("my_losses/__init__", "def loss(x):\n    from . import constants\n    return x * constants.SCALE")
    write_module("my_losses/constants", "SCALE = 1")
    loss = importlib.import_module("my_losses").loss
    hash_code(loss)  # imports the submodule
    digest = hash_code(loss)
    write_module("my_losses/constants", "SCALE = 2")
    assert hash_code(loss) != digest
