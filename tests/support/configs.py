"""Configs composed from `conf/`, and models built from them as `train` builds them."""

from functools import cache
from itertools import product
from pathlib import Path

import pytest
import torch
from omegaconf import OmegaConf

from lowlevel_seg.config.hydra_context import open_hydra_config
from lowlevel_seg.config.presets import add_task_defaults
from lowlevel_seg.storage.model_file import ArchitectureConfig

TINY_CONFIG_DIRECTORY = Path(__file__).parents[1] / "conf"
TUNERS = ["evp", "evpv2", "vpt", "adaptformer", "lora", "decoder", "full"]
TINY_BACKBONES = ["tiny_mit", "tiny_vit", "tiny_dinov2", "tiny_sam", "tiny_swin", "tiny_hiera", "tiny_dinov3"]


def list_backbone_tuner_cases(format_case=lambda backbone, tuner: (backbone, tuner)):
    """Return every pair as a pytest parameter. The default tier has each backbone and each tuner twice."""
    cases = []
    for (backbone_index, backbone), (tuner_index, tuner) in product(enumerate(TINY_BACKBONES), enumerate(TUNERS)):
        marks = () if (tuner_index - backbone_index) % len(TUNERS) in (0, 4) else pytest.mark.slow
        cases.append(pytest.param(*format_case(backbone, tuner), marks=marks))
    return cases


def compose_raw_train_config(*overrides):
    """Return the `train` config without validating it. The task defaults to defocus."""
    with open_hydra_config("train", ["task=defocus", *add_task_defaults(overrides)], TINY_CONFIG_DIRECTORY) as config:
        return config


def compose_architecture(*overrides):
    return _compose_architecture_once(*overrides).model_copy(deep=True)


@cache
def _compose_architecture_once(*overrides):
    config = compose_raw_train_config(*overrides)
    groups = {group: OmegaConf.to_container(config[group], resolve=True) for group in ArchitectureConfig.model_fields}
    return ArchitectureConfig(**groups)


def build_model(*overrides, weights="random"):
    return compose_architecture(*overrides).build_segmenter(str(weights))


def write_weights(backbone, path):
    """Save the state dict of a randomly initialized backbone, and return `path`."""
    torch.save(build_model(f"backbone={backbone}").backbone.net.state_dict(), path)
    return path
