"""Trains a component for a few steps on miniature models, and verifies what every run relies on."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional as F

from lowlevel_seg.models import EVP, Backbone, Decoder, DecoderOnly, FullTuning, LightDecoder, LoRA, Segmenter, Tuner
from lowlevel_seg.models.factory import build_backbone
from lowlevel_seg.testing.miniature_backbones import MINIATURE_BACKBONES

_IMAGE_SIZE = 64
_STEP_COUNT = 4  # A layer before a zero-initialized one gets its first gradient only in a later step.
_build_small_decoder = partial(LightDecoder, width=16)


def check_component(component_class: type[Tuner | Decoder | Backbone], **arguments: Any) -> list[str]:
    """Verify that gradients reach every trainable tensor, the backbone stays frozen, and saving round-trips.

    A tuner or a decoder is checked on a miniature backbone of every family, and a backbone under built-in tuners.

    Args:
        component_class: A subclass of `Tuner`, `Decoder` or `Backbone`.
        **arguments: The keyword arguments of its constructor, as its config would give them.

    Returns:
        The names of the backbone families, or of the tuners, that it was checked with.

    Raises:
        AssertionError: A check failed. The message names the combination and the tensors.
    """
    checked_names = []
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        for name, backbone, build_tuner, build_decoder in _list_combinations(component_class, arguments):
            tuner_class = getattr(build_tuner, "func", build_tuner)
            if backbone.stages or not tuner_class.edits_blocks:
                _check_combination(f"{component_class.__name__} with {name}", backbone, build_tuner, build_decoder)
                checked_names.append(name)
    return checked_names


def _list_combinations(component_class: Any, arguments: Mapping[str, Any]) -> list[tuple[str, Backbone, Any, Any]]:
    """List the name, the backbone, and the factories of the tuner and the decoder."""
    build_component = partial(component_class, **arguments)
    if issubclass(component_class, Backbone):
        tuner_classes = (DecoderOnly, FullTuning, EVP, LoRA)
        return [(tuner.__name__, build_component(), tuner, _build_small_decoder) for tuner in tuner_classes]
    if issubclass(component_class, Tuner):
        factories = (build_component, _build_small_decoder)
    elif issubclass(component_class, Decoder):
        factories = (partial(DecoderOnly), build_component)
    else:
        raise TypeError(f"{component_class.__name__} is not a subclass of Tuner, Decoder or Backbone.")
    return [(family, build_backbone(config), *factories) for family, config in MINIATURE_BACKBONES.items()]


def _check_combination(
    description: str, backbone: Backbone, build_tuner: Callable[..., Tuner], build_decoder: Callable[..., Decoder]
) -> None:
    def build_model() -> Segmenter:
        return Segmenter(copy.deepcopy(backbone), build_tuner(backbone.stages), build_decoder(backbone.feature_widths))

    model = build_model()
    images = torch.rand(2, 3, _IMAGE_SIZE, _IMAGE_SIZE)
    if names_without_gradient := _train_few_steps(model, images):
        raise AssertionError(f"{description}: no gradient reaches {', '.join(names_without_gradient)}.")

    if not model.tuner.trains_backbone:
        initial_state = backbone.state_dict()
        for key, tensor in model.backbone.state_dict().items():
            if not torch.equal(tensor, initial_state[key]):
                raise AssertionError(f"{description}: training changed the frozen backbone.{key}.")

    restored_model = build_model()
    stored_state = {key: tensor.contiguous() for key, tensor in model.get_stored_state_dict().items()}
    restored_model.load_stored_state_dict(load(save(stored_state)))
    with torch.no_grad():
        if not torch.allclose(restored_model.eval()(images), model.eval()(images), atol=1e-5):
            raise AssertionError(
                f"{description}: the output differs after saving and loading. Keep every tensor in a parameter or a "
                "buffer, and use no randomness in evaluation mode."
            )


def _train_few_steps(model: Segmenter, images: Tensor) -> list[str]:
    """Return the names of the trainable parameters that never got a non-zero gradient."""
    trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    optimizer = torch.optim.AdamW(trainable.values(), lr=1e-2)
    names_without_gradient = set(trainable)
    for _ in range(_STEP_COUNT):
        optimizer.zero_grad()
        logits = model(images)
        F.binary_cross_entropy_with_logits(logits, torch.rand_like(logits).round()).backward()
        for name, parameter in trainable.items():
            # Full tuning includes biases that a normalization or a softmax cancels, whose gradient may be exactly 0.
            if parameter.grad is not None and (name.startswith("backbone.") or parameter.grad.any()):
                names_without_gradient.discard(name)
        optimizer.step()
    return sorted(names_without_gradient)
