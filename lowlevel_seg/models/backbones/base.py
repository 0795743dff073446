"""The backbone base class: weight loading, and the transformer block that applies an `Edit`."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from lowlevel_seg.errors import InputError, format_truncated_list
from lowlevel_seg.models.backbones import weights as pretrained
from lowlevel_seg.models.backbones.timm_registry import create_timm_model
from lowlevel_seg.models.backbones.tokens import Grid
from lowlevel_seg.models.base import Edit, Stage, Tuner


class Backbone(nn.Module):
    """A timm model whose forward pass takes a tuner.

    A subclass supports one model family. It sets `timm_class`, `unused_layers`, `stages` and `feature_widths`, and
    implements `forward`. A transformer also implements `run_attention`, `run_mlp` and `get_projections`.

    Args:
        architecture: A timm model name.
        weights: A Hugging Face hub id with an optional "@revision", a local file or directory, or "random".
        options: Keyword arguments for `timm.create_model`.

    Attributes:
        timm_class: The class that `architecture` must build.
        unused_layers: Layers to replace with `nn.Identity`, because a trainable layer that never runs breaks DDP.
        builds_on_meta_device: Whether to skip random initialization, which takes longer than reading the weights.
        stages: The transformer stages, shallowest first. Empty if a tuner can edit no block.
        feature_widths: Channels of each feature map that `forward` returns.
        size_multiple: The image's height and width must be multiples of this.
        gradient_checkpointing: Whether each block saves only its input, and runs again in the backward pass.
        is_pretrained: Whether the weights came from a file or repository, from which they can be loaded again.
        fingerprint: SHA-256 digest of the weights as loaded.

    Raises:
        InputError: If the architecture is unsupported, or the weights are unavailable or do not match it.
    """

    timm_class: ClassVar[type[nn.Module]]
    unused_layers: ClassVar[tuple[str, ...]]
    builds_on_meta_device: ClassVar[bool] = True

    stages: tuple[Stage, ...]
    feature_widths: tuple[int, ...]
    size_multiple = 1
    gradient_checkpointing = False
    mean: Tensor
    std: Tensor

    def __init__(self, architecture: str, weights: str, options: Mapping[str, Any] | None) -> None:
        super().__init__()
        self.is_pretrained = weights != pretrained.RANDOM
        with torch.device("meta") if self.is_pretrained and self.builds_on_meta_device else nullcontext():
            self.net: Any = self._create_timm_model(architecture, options or {})
        for name in self.unused_layers:
            setattr(self.net, name, nn.Identity())
        if self.is_pretrained:
            path = pretrained.resolve_weights_path(weights)
            self.load_weights(pretrained.read_state_dict(path), path)
        else:
            self._finalize_weights()
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(self.net.pretrained_cfg[name]).view(3, 1, 1), persistent=False)

    def _create_timm_model(self, architecture: str, options: Mapping[str, Any]) -> Any:
        net = create_timm_model(architecture, options, num_classes=0)
        if type(net) is not self.timm_class or not self.supports_model(net):
            raise InputError(
                f"{type(self).__name__} does not support backbone.architecture={architecture}. "
                f"Choose a {self.timm_class.__name__} with standard layers, or set backbone=timm."
            )
        return net

    def load_weights(self, state: dict[str, Tensor], path: Path) -> None:
        """Replace the weights, and update `fingerprint`.

        Args:
            state: A state dict in any format that `to_timm_keys` converts.
            path: Its source, for error messages.

        Raises:
            InputError: If a key is missing, unexpected or has another shape.
        """
        remedy = "Choose the backbone that the file was saved from, or set backbone.weights=FILE to another file."
        try:
            state = self.to_timm_keys(state)
        except (KeyError, RuntimeError, ValueError) as error:
            raise InputError(f"{path} does not fit this backbone.\n{remedy}") from error
        state = {
            key: tensor.float() if tensor.is_floating_point() else tensor
            for key, tensor in state.items()
            if key.split(".")[0] not in self.unused_layers
        }
        expected_state = self.net.state_dict()
        # Old files lack BatchNorm's counters, and their values would give equal weights different fingerprints.
        state |= {key: torch.tensor(0) for key in expected_state if key.endswith("num_batches_tracked")}
        mismatched_keys = pretrained.find_mismatched_keys(expected_state, state)
        if mismatched_keys:
            key_list = format_truncated_list(mismatched_keys, 1)
            raise InputError(f"{path} does not fit this backbone (mismatched keys: {key_list}).\n{remedy}")
        self.net.load_state_dict(state, assign=True)
        self._materialize_buffers()
        self._finalize_weights()

    def _materialize_buffers(self) -> None:
        """Compute the buffers that are still on the meta device because no weight file stores them."""
        for module in self.net.modules():
            meta_buffers = {name: buffer for name, buffer in module.named_buffers(recurse=False) if buffer.is_meta}
            for name, buffer in meta_buffers.items():
                setattr(module, name, torch.empty_like(buffer, device="cpu"))
            if meta_buffers:
                module.init_non_persistent_buffers()

    def _finalize_weights(self) -> None:
        self.fingerprint = pretrained.compute_fingerprint(self.net.state_dict())
        self.net.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode if frozen and without `stages`: the model file would not store BatchNorm's statistics."""
        is_trainable = any(parameter.requires_grad for parameter in self.parameters())
        return super().train(mode and (is_trainable or bool(self.stages)))

    def normalize(self, image: Tensor) -> Tensor:
        """Standardize an RGB image (B, 3, H, W) in [0, 1] with the architecture's mean and standard deviation."""
        return (image - self.mean) / self.std

    def forward(self, image: Tensor, tuner: Tuner) -> list[Tensor]:
        """Extract features, applying the tuner's edits.

        Args:
            image: Normalized float image (B, 3, H, W), with H and W multiples of `size_multiple`.
            tuner: A tuner built for `stages`.

        Returns:
            Feature maps (B, feature_widths[i], h_i, w_i), shallowest first.
        """
        raise NotImplementedError

    def run_block(self, block: Any, x: Tensor, grid: Grid, edit: Edit, **attention_arguments: Any) -> Tensor:
        """Run one pre-norm transformer block.

        Args:
            block: The timm block that holds the layers.
            x: Tokens (B, N, C), of which the last h * w are patches.
            grid: (h, w).
            edit: The tuner's modifications to this block.
            **attention_arguments: Further arguments of this family's `run_attention`.

        Returns:
            Tokens (B, N, C).
        """
        return self.run_checkpointed(self._run_block, block, x, grid, edit, attention_arguments)

    def run_checkpointed(self, function: Callable[..., Tensor], *arguments: object) -> Tensor:
        """Call `function`. With `gradient_checkpointing`, the backward pass calls it again."""
        if self.gradient_checkpointing and torch.is_grad_enabled():
            return checkpoint(function, *arguments, use_reentrant=False)
        return function(*arguments)

    def _run_block(self, block: Any, x: Tensor, grid: Grid, edit: Edit, attention_arguments: dict[str, Any]) -> Tensor:
        if edit.prompt is not None:
            prefix_token_count = x.shape[1] - edit.prompt.shape[1]
            x = x + (F.pad(edit.prompt, (0, 0, prefix_token_count, 0)) if prefix_token_count else edit.prompt)
        if edit.tokens is not None:
            edit = edit._replace(tokens=block.norm1(edit.tokens))
        x = x + block.drop_path1(self.run_attention(block, block.norm1(x), grid, edit, **attention_arguments))
        output: Tensor = x + block.drop_path2(self.run_mlp(block, block.norm2(x), grid))
        return output if edit.branch is None else output + edit.branch(x)

    def run_attention(self, block: Any, x: Tensor, grid: Grid, edit: Edit) -> Tensor:
        """Map normalized tokens (B, N, C) to the attention residual (B, N, C), with `edit.tokens` and `edit.deltas`."""
        raise NotImplementedError

    def run_mlp(self, block: Any, x: Tensor, grid: Grid) -> Tensor:
        """Map normalized tokens (B, N, C) to the MLP residual (B, N, C)."""
        raise NotImplementedError

    def get_projections(self) -> list[dict[tuple[str, ...], nn.Linear]]:
        """Return each block's attention projections, keyed by the `PROJECTION_NAMES` that each layer computes."""
        raise NotImplementedError

    def to_timm_keys(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Convert a state dict from any of this family's published formats to timm's."""
        return state

    def supports_model(self, net: Any) -> bool:
        """Return whether `forward` computes the same function as timm's for this instance of `timm_class`."""
        return True
