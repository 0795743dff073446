"""The models and synthetic data that the benchmarks share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from lowlevel_seg.config.compose import compose_train_config
from lowlevel_seg.config.presets import load_preset
from lowlevel_seg.config.schema import CatalogDataConfig, Subject, TaskConfig
from lowlevel_seg.data.samples import Sample
from lowlevel_seg.data.sources.synthetic import SyntheticSample
from lowlevel_seg.storage.model_file import ArchitectureConfig, ModelMetadata, save_model


def generate_samples(subject: Subject, sample_count: int, size: int) -> Sequence[Sample]:
    """Generate seeded synthetic samples of `size` x `size` pixels."""
    return [SyntheticSample(f"scene-{index:04}", subject, 0, size) for index in range(sample_count)]


def write_dataset(root: Path, image_count: int) -> None:
    """Write synthetic shadow samples of 640x480 to `images/` and `masks/`."""
    for subdirectory in ("images", "masks"):
        (root / subdirectory).mkdir(parents=True)
    for sample in generate_samples("shadow", image_count, 160):
        sample.read_image().resize((640, 480)).save(root / f"images/{sample.name}.jpg")
        Image.fromarray(sample.read_mask().pixels).resize((640, 480)).save(root / f"masks/{sample.name}.png")


def compose_mit_b4_evp() -> ArchitectureConfig:
    """Compose the architecture of the paper's main model from `conf/`."""
    config = compose_train_config(["task=camouflage", "backbone=mit_b4", "tuner=evp", "r=4"])
    return ArchitectureConfig(backbone=config.backbone, tuner=config.tuner, decoder=config.decoder)


def save_mit_b4_evp(directory: Path) -> Path:
    """Write a model file with seeded weights, and return its path."""
    torch.manual_seed(0)
    architecture = compose_mit_b4_evp()
    task = TaskConfig(**load_preset("task", "camouflage"))
    metadata = ModelMetadata(
        blueprint=architecture,
        fingerprint=None,
        size=task.size,
        task=task,
        data=CatalogDataConfig(),
        split_seed=0,
        trained_on=[],
        selected_on=[],
    )
    path = directory / "model.safetensors"
    save_model(path, architecture.build_segmenter("random"), metadata)
    return path


def build_baseline_segformer() -> Any:
    """Build transformers' SegFormer-B4 with random weights."""
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    config = SegformerConfig(
        hidden_sizes=[64, 128, 320, 512], depths=[3, 8, 27, 3], decoder_hidden_size=768, num_labels=1
    )
    return SegformerForSemanticSegmentation(config)


def build_baseline_dinov2() -> Any:
    """Build transformers' DINOv2-S backbone with random weights."""
    from transformers import Dinov2Backbone, Dinov2Config

    config = Dinov2Config(
        hidden_size=384, num_attention_heads=6, image_size=518, out_indices=[3, 6, 9, 12], apply_layernorm=False
    )
    return Dinov2Backbone(config)
