"""The refinement API, which takes an image and any model's probabilities."""

from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import ValidationError

from lowlevel_seg.acceleration.devices import choose_device
from lowlevel_seg.config.presets import load_preset
from lowlevel_seg.config.schema import RefineConfig
from lowlevel_seg.data.io.images import ImageInput, UInt8Array, to_rgb_image
from lowlevel_seg.errors import InputError, format_validation_error
from lowlevel_seg.inference.sliding_window import compute_class_ids
from lowlevel_seg.refine.anchors import compute_normalized_entropy, find_uncertain_regions, sample_anchors
from lowlevel_seg.refine.fusion import MaskFilter, MaskMerger, MergeRule
from lowlevel_seg.refine.proposals import Proposer
from lowlevel_seg.refine.weights import load_sam

FINAL_ROW = "with filter and sort"
_PRESET_NAMES = ("sam", "sam_paper")
_MAX_CLASS_COUNT = 255
_PROBABILITY_SUM_TOLERANCE = 0.02


class Refined(NamedTuple):
    """The result of each refinement step.

    Attributes:
        entropy: float32 (H, W), as a fraction of the maximum entropy.
        regions: bool (H, W), the pixels whose local mean entropy reaches the threshold.
        anchors: int64 (N, 2), the point prompts as (x, y).
        areas: int32 (H, W), the area of the mask that labelled each pixel, or 0 where no mask did.
        rows: uint8 class ids (H, W) for rows of the paper's ablation: "base" and "with filter and sort", and with
            `ablation=True` also "enhance" and "with filter".
    """

    entropy: NDArray[np.float32]
    regions: NDArray[np.bool_]
    anchors: NDArray[np.int64]
    areas: NDArray[np.int32]
    rows: dict[str, UInt8Array]

    @property
    def before(self) -> UInt8Array:
        """The uint8 class ids (H, W) before refinement."""
        return self.rows["base"]

    @property
    def labels(self) -> UInt8Array:
        """The refined uint8 class ids (H, W)."""
        return self.rows[FINAL_ROW]


class Refiner:
    """Refines predictions with SAM, which is loaded when an image first has an anchor.

    Args:
        config: The `refine.*` config.
        device: "auto" or a torch device, on which to load `config.weights`.
        sam: A loaded `segment_anything` model to use instead, on its current device.

    Raises:
        InputError: If `device` is unavailable, or is set together with `sam`.
    """

    def __init__(self, config: RefineConfig, device: str = "auto", sam: Any = None) -> None:
        if sam and device != "auto":
            raise InputError(f"device={device} would be ignored, because sam is set. Call sam.to(device) instead.")
        self.config = config
        self.device = choose_device(device)
        self._sam = sam

    @classmethod
    def preset(cls, name: str = "sam", device: str = "auto", sam: Any = None, **overrides: Any) -> "Refiner":
        """Create a refiner with the config of `refine=NAME`.

        Args:
            name: "sam" or "sam_paper".
            device: As in the constructor.
            sam: As in the constructor.
            **overrides: Values for `refine.*` keys, such as `anchors=500`.

        Raises:
            InputError: If the preset, a key or a value is invalid.
        """
        if name not in _PRESET_NAMES:
            raise InputError(f"preset={name} is unknown. Choose one of: {', '.join(_PRESET_NAMES)}.")
        try:
            config = RefineConfig(**load_preset("refine", name) | overrides)
        except ValidationError as error:
            raise InputError(format_validation_error(error, "refine")) from error
        return cls(config, device, sam)

    @cached_property
    def proposer(self) -> Proposer:
        """The mask generator. The first access loads SAM."""
        return Proposer(self._sam) if self._sam else _load_proposer(self.config.weights, self.device)

    def load_model(self) -> "Refiner":
        """Load SAM now, so that invalid weights fail before any other work, and return this refiner."""
        _ = self.proposer
        return self

    def __call__(self, photo: ImageInput, probabilities: Any, ablation: bool = False) -> Refined:
        """Refine one prediction.

        Args:
            photo: A path, a PIL image or a uint8 RGB array (H, W, 3). H and W are the size after EXIF orientation.
            probabilities: An array or tensor of class probabilities (classes, H, W), or of foreground probabilities
                (H, W) or (1, H, W).
            ablation: Whether to compute all four rows of the paper's ablation, which needs every mask.

        Returns:
            The result of each step.

        Raises:
            InputError: If the image or SAM's weights cannot be read, or `probabilities` has an invalid shape or values.
        """
        config = self.config
        image = np.asarray(to_rgb_image(photo))
        probabilities = _to_class_probabilities(probabilities, image.shape[:2])
        base_labels = compute_class_ids(probabilities)
        entropy = compute_normalized_entropy(probabilities)
        regions = find_uncertain_regions(entropy, config.window, config.entropy)
        anchors = sample_anchors(regions, config.anchors, config.seed)

        mask_filter = MaskFilter(config.score, config.area * base_labels.size)
        rules = _build_merge_rules(mask_filter, ablation)
        has_anchors = len(anchors) > 0  # Without anchors, SAM is not loaded.
        device = self.proposer.mask_device if has_anchors else torch.device("cpu")
        merger = MaskMerger(base_labels, rules, config.balance, device)
        if has_anchors:
            for proposals in self.proposer(image, anchors, MaskFilter() if ablation else mask_filter):
                merger.add_masks(proposals)
        rows = {"base": base_labels} | {name: merger.get_labels(name) for name in rules}
        return Refined(entropy, regions, anchors, merger.get_areas(FINAL_ROW), rows)


def refine(photo: ImageInput, probabilities: Any, preset: str = "sam", **overrides: Any) -> UInt8Array:
    """Refine one prediction with SAM. Consecutive calls with the same weights and device reuse the loaded model.

    Args:
        photo: A path, a PIL image or a uint8 RGB array (H, W, 3). H and W are the size after EXIF orientation.
        probabilities: An array or tensor of class probabilities (classes, H, W), or of foreground probabilities
            (H, W) or (1, H, W).
        preset: "sam" or "sam_paper".
        **overrides: `device`, `sam` and values for `refine.*` keys, as in `Refiner.preset`.

    Returns:
        uint8 class ids (H, W): 0 and 1 for foreground probabilities.

    Raises:
        InputError: If an argument is invalid, or the image or SAM's weights cannot be read.
    """
    return Refiner.preset(preset, **overrides)(photo, probabilities).labels


@lru_cache(maxsize=1)
def _load_proposer(weights: str, device: str) -> Proposer:
    return Proposer(load_sam(weights).to(device))


def _build_merge_rules(mask_filter: MaskFilter, ablation: bool) -> dict[str, MergeRule]:
    rules = {}
    if ablation:
        rules["enhance"] = MergeRule(MaskFilter(), prefer_smallest=False)
        rules["with filter"] = MergeRule(mask_filter, prefer_smallest=False)
    rules[FINAL_ROW] = MergeRule(mask_filter, prefer_smallest=True)
    return rules


def _to_class_probabilities(values: Any, image_shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Convert class or foreground probabilities to a validated array (classes, H, W)."""
    if hasattr(values, "detach"):
        values = values.detach().float().cpu()
    probabilities = np.asarray(values, np.float32)
    height, width = image_shape
    if probabilities.shape in (image_shape, (1, height, width)):
        probabilities = np.stack([1 - probabilities, probabilities]).reshape(2, height, width)
    if probabilities.shape[1:] != image_shape or not 2 <= len(probabilities) <= _MAX_CLASS_COUNT:
        raise InputError(
            f"probabilities has shape {probabilities.shape}, expected {image_shape} or (classes, {height}, {width}) "
            f"with at most {_MAX_CLASS_COUNT} classes."
        )
    # Both comparisons are false for NaN.
    if not (probabilities.min() >= 0 and np.abs(probabilities.sum(0) - 1).max() < _PROBABILITY_SUM_TOLERANCE):
        raise InputError(
            "probabilities must be in [0, 1] and sum to 1 over the classes. "
            "For logits, apply softmax over the first axis, or a sigmoid."
        )
    return probabilities
