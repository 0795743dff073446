"""A training step of Swin-T and Hiera-T with EVP, against timm's frozen model with gradients flowing to its input."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import timm
from torch import Tensor, nn

from lowlevel_seg.cli.allocator import disable_malloc_trimming
from lowlevel_seg.config.compose import compose_train_config
from lowlevel_seg.models import SegFormerDecoder
from lowlevel_seg.storage.model_file import ArchitectureConfig
from scripts.bench.harness import run_benchmark
from scripts.bench.training import BATCH_SIZE, make_training_step

BACKBONES = ("swin_t", "sam2_t")
INPUT_SIZES = (224, 320)  # The windows divide the first, and need padding at the second.


def compose_evp_architecture(backbone: str) -> ArchitectureConfig:
    """Compose `backbone` with EVP and its default decoder."""
    config = compose_train_config(["task=defocus", f"backbone={backbone}", "tuner=evp"])
    return ArchitectureConfig(backbone=config.backbone, tuner=config.tuner, decoder=config.decoder)


def set_up_timm_step(backbone: str, size: int) -> Callable[[], None]:
    """Return a training step of timm's frozen model under the same decoder."""
    disable_malloc_trimming()  # as `train` does, so that only the models differ
    architecture = compose_evp_architecture(backbone)
    options = {"dynamic_img_size": True} if backbone.startswith("swin") else {}
    net = timm.create_model(architecture.backbone.architecture, **options).requires_grad_(False)
    decoder = SegFormerDecoder([feature["num_chs"] for feature in net.feature_info], architecture.decoder["width"])

    def forward(images: Tensor) -> Tensor:
        return decoder(net.forward_intermediates(images, norm=False, intermediates_only=True), images)

    return make_training_step(forward, nn.ModuleList([net, decoder]).train(), size)


def set_up_evp_step(backbone: str, size: int) -> Callable[[], None]:
    """Return a training step of the model that `train` builds."""
    disable_malloc_trimming()
    segmenter = compose_evp_architecture(backbone).build_segmenter("random")
    return make_training_step(segmenter, segmenter, size, input_requires_grad=False)


def run_benchmarks(directory: Path) -> None:
    """Time both backbones."""
    for backbone, size in product(BACKBONES, INPUT_SIZES):
        candidates = {
            "timm, frozen": partial(set_up_timm_step, backbone, size),
            "tuner=evp": partial(set_up_evp_step, backbone, size),
        }
        title = f"A training step of {backbone} on the CPU, batch {BATCH_SIZE} at {size} px"
        run_benchmark(title, candidates, rounds=1, repeats=4)
