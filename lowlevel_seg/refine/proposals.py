"""Generates the three masks that `SamPredictor.predict` returns per anchor, skipping those that a filter rejects."""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from segment_anything import SamPredictor
from torch import Tensor
from torch.nn import functional as F

from lowlevel_seg.acceleration.precision import disable_tf32
from lowlevel_seg.refine.fusion import MaskFilter, Proposals
from lowlevel_seg.refine.optimized_sam import PerHeadAttention, PointDecoder


class ChunkSizes(NamedTuple):
    """Numbers of points per call of the mask decoder's transformer and of its upscaling layers."""

    decoded_points: int
    upscaled_points: int


_CPU_CHUNK_SIZES = ChunkSizes(5, 1)  # Larger chunks would not fit in the cache.
_ACCELERATOR_CHUNK_SIZES = ChunkSizes(64, 32)
_MASK_PIXELS_PER_CHUNK = 2**26  # on CUDA
_UPSCALE_FACTOR = 4  # from the image embedding to the mask logits


class Proposer:
    """Prompts a `segment_anything` model with single points."""

    def __init__(self, sam: Any) -> None:
        # The copy shares the parameters, and leaves the caller's attention layers unchanged.
        self.sam = copy.deepcopy(sam, {id(tensor): tensor for tensor in sam.parameters()})
        for block in self.sam.image_encoder.blocks:
            block.attn = PerHeadAttention(block.attn)

    @property
    def mask_device(self) -> torch.device:
        """The device of the masks: SAM's if that is CUDA. MPS lacks the float64 that votes need."""
        return self.sam.device if self.sam.device.type == "cuda" else torch.device("cpu")

    @torch.inference_mode()
    def __call__(self, image: NDArray[np.uint8], anchors: NDArray[Any], mask_filter: MaskFilter) -> Iterator[Proposals]:
        """Yield masks for an RGB image (H, W, 3) in anchor order, except those that `mask_filter` certainly rejects."""
        device = self.sam.device
        height, width = image.shape[:2]
        predictor = SamPredictor(self.sam)
        with disable_tf32():
            predictor.set_image(image)
        chunk_sizes = _CPU_CHUNK_SIZES if device.type == "cpu" else _ACCELERATOR_CHUNK_SIZES
        masks_per_chunk = max(1, _MASK_PIXELS_PER_CHUNK // (height * width)) if device.type == "cuda" else 1
        decoder = PointDecoder(self.sam, predictor.features, chunk_sizes.decoded_points)
        row_matrix = self._build_resize_matrix(decoder.grid[0], predictor.input_size[0], height)
        column_matrix = self._build_resize_matrix(decoder.grid[1], predictor.input_size[1], width)
        embedding_height = row_matrix.shape[1] // _UPSCALE_FACTOR
        embedding_width = column_matrix.shape[1] // _UPSCALE_FACTOR
        points = torch.tensor(predictor.transform.apply_coords(anchors, (height, width))).float().to(device)
        for batch in points.split(chunk_sizes.decoded_points):
            batch_scores, compute_logits = decoder(batch)
            for start in range(0, len(batch), chunk_sizes.upscaled_points):
                chunk = slice(start, start + chunk_sizes.upscaled_points)
                scores = batch_scores[chunk].flatten().to(self.mask_device).double()
                is_candidate = scores > mask_filter.min_score
                if not is_candidate.any():
                    continue
                logits = compute_logits(chunk, embedding_height, embedding_width).flatten(0, 1).to(self.mask_device)
                is_candidate &= _find_area_candidates(logits > 0, row_matrix, column_matrix, mask_filter.max_area)
                for indices in is_candidate.nonzero()[:, 0].split(masks_per_chunk):
                    if len(indices) == 0:
                        continue
                    box_and_masks = _upsample_masks(logits[indices], row_matrix, column_matrix)
                    if box_and_masks is not None:
                        yield Proposals(*box_and_masks, scores[indices])

    def _build_resize_matrix(self, embedding_size: int, input_size: int, image_size: int) -> Tensor:
        """Combine SAM's two bilinear resizes along one axis into a matrix (image_size, logit_count).

        `input_size` is the length of the encoder's input before padding. Logits that cover only padding are omitted.
        """
        identity = torch.eye(embedding_size * _UPSCALE_FACTOR)
        weights = F.interpolate(identity[None], self.sam.image_encoder.img_size, mode="linear")[..., :input_size]
        weights = F.interpolate(weights, image_size, mode="linear")[0]
        last_used_index = int(weights.any(1).nonzero().max())
        logit_count = math.ceil((last_used_index + 1) / _UPSCALE_FACTOR) * _UPSCALE_FACTOR
        return weights[:logit_count].T.contiguous().to(self.mask_device)


def _find_area_candidates(is_positive: Tensor, row_matrix: Tensor, column_matrix: Tensor, max_area: float) -> Tensor:
    """Return which low-resolution masks (M, h, w) may have between 1 and `max_area` pixels at the image's size."""
    # A logit whose neighbors are all positive stays positive in every pixel that it covers.
    interior = F.pad(is_positive, (1, 1, 1, 1), value=True)
    interior = interior[:, :-2] & interior[:, 1:-1] & interior[:, 2:]
    interior = interior[..., :-2] & interior[..., 1:-1] & interior[..., 2:]
    min_areas = interior.float() @ column_matrix.sum(0) @ row_matrix.sum(0)
    return is_positive.flatten(1).any(1) & (min_areas <= 1.1 * max_area)


def _upsample_masks(
    logits: Tensor, row_matrix: Tensor, column_matrix: Tensor
) -> tuple[tuple[slice, slice], Tensor] | None:
    """Return the box that the positive logits (M, h, w) reach at the image's size, and the masks inside it."""
    is_positive = logits.amax(0) > 0
    rows = _find_span(row_matrix @ is_positive.any(1).float())
    columns = _find_span(column_matrix @ is_positive.any(0).float())
    if rows is None or columns is None:
        return None
    source_rows = _find_span(row_matrix[rows].sum(0))
    source_columns = _find_span(column_matrix[columns].sum(0))
    source_logits = logits[:, source_rows, source_columns]
    upsampled_logits = row_matrix[rows, source_rows] @ source_logits @ column_matrix[columns, source_columns].T
    return (rows, columns), upsampled_logits > 0


def _find_span(weights: Tensor) -> slice | None:
    """Return the slice from the first to the last nonzero weight."""
    indices = np.flatnonzero(weights.numpy(force=True))
    return slice(int(indices[0]), int(indices[-1]) + 1) if len(indices) else None
