"""The files that release 0.4.0 wrote, and the arguments that produced them."""

import shutil
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1"

_COMMON_ARGUMENTS = [
    "--config-dir=conf",
    "data=folder",
    "size=64",
    "epochs=3",
    "val_fraction=0.25",
    "trainer.accelerator=cpu",
    "decoder.width=8",
    "logger=none",
]
TRAIN_ARGUMENTS = {
    "binary": [
        *_COMMON_ARGUMENTS,
        "task=shadow",
        "data_root=binary_data",
        "backbone=small_mit",
        "backbone.weights=backbone.safetensors",
        "lr=5e-3",
    ],
    "u2pl": [
        *_COMMON_ARGUMENTS,
        "task=rain",
        "data_root=class_data",
        "task.classes.names=[sky,road,car]",
        "labelled_fraction=0.5",
        "backbone=small_resnet",
        "decoder.rates=[2]",
        "semi.width=8",
        "semi.queue=50",
        "semi.anchors=16",
        "semi.negatives=5",
    ],
}


def copy_format_1_files():
    """Copy the fixture into the working directory."""
    shutil.copytree(FIXTURE_DIRECTORY, ".", dirs_exist_ok=True)
