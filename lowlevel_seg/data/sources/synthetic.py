"""Seeded synthetic samples for each subject. They exercise the pipeline, and do not predict scores on real data."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lowlevel_seg.config.schema import Subject, TaskConfig
from lowlevel_seg.data.io.binary_masks import Mask
from lowlevel_seg.data.samples import SampleSet
from lowlevel_seg.data.sources.synthetic_rendering import render_binary_scene, render_street_scene
from lowlevel_seg.file_digests import hash_bytes


@dataclass(frozen=True)
class SyntheticSample:
    """A `Sample` of `size` by `size` pixels, rendered on demand. A `class_count` of 0 gives a binary mask."""

    name: str
    subject: Subject
    seed: int
    size: int
    class_count: int = 0

    @property
    def scene(self) -> str:
        """The sample's name, since no two samples share a scene."""
        return self.name

    @property
    def image_digest(self) -> str:
        """A hash of the parameters, which also seeds the rendering."""
        return hash_bytes(f"{self.name} {self.subject} {self.seed} {self.size}".encode())

    @property
    def mask_digest(self) -> str:
        """The same as `image_digest`."""
        return self.image_digest

    def read_image(self) -> Image.Image:
        """Render the RGB image."""
        return _render_sample(self)[0]

    def read_mask(self) -> Mask:
        """Render the mask."""
        return Mask(_render_sample(self)[1], "synthetic")


def generate_sample_set(task: TaskConfig, split: str, count: int, seed: int, size: int) -> SampleSet:
    """Create `count` samples for `task`. Their names include `split`, so each split has different images."""
    class_count = len(task.class_names)
    samples = [SyntheticSample(f"{split}-{index:06}", task.subject, seed, size, class_count) for index in range(count)]
    return SampleSet("synthetic", samples, "generated", ("generated scenes, not photos",))


@lru_cache(maxsize=32)  # an image and its mask are read consecutively
def _render_sample(sample: SyntheticSample) -> tuple[Image.Image, NDArray[Any]]:
    rng = np.random.default_rng(int(sample.image_digest, 16))
    if sample.class_count:
        return render_street_scene(rng, sample.size, sample.class_count)
    return render_binary_scene(rng, sample.size, sample.subject)
