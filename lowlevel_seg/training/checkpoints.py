"""`last.ckpt`: small, versioned, written atomically and read without running code."""

import io
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from lowlevel_seg.errors import InputError
from lowlevel_seg.models.backbones.weights import load_torch_file
from lowlevel_seg.storage.files import FORMAT_VERSION, validate_format_version, write_bytes


class AtomicCheckpointIO(TorchCheckpointIO):
    """Adds the format version when saving, and validates it when loading."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        content = io.BytesIO()
        torch.save(checkpoint | {"format_version": FORMAT_VERSION}, content)
        write_bytes(Path(path), content.getvalue())

    def load_checkpoint(self, path: str | Path, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            checkpoint: dict[str, Any] = load_torch_file(Path(path))
            version = checkpoint["format_version"]
        except Exception as error:  # A damaged archive or pickle can raise any exception type.
            raise InputError(f"{path} is damaged, or is not our checkpoint. Remove it to restart.") from error
        validate_format_version(version, Path(path))
        return checkpoint


class EpochCheckpoint(Checkpoint):
    """Saves after every epoch. `ModelCheckpoint(save_last=True)` skips those in which its metric does not improve."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.save_checkpoint(self.path, weights_only=False)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["should_stop"] = trainer.should_stop

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        # Otherwise a run that stopped early, and was interrupted during its tests, would train further.
        trainer.should_stop = checkpoint.get("should_stop", False)
