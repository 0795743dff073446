"""The two baselines that edit no block."""

from collections.abc import Sequence

from lowlevel_seg.models.base import Stage, Tuner, validate_arguments


class DecoderOnly(Tuner):
    """Trains only the decoder."""

    edits_blocks = False

    @validate_arguments
    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__(stages)


class FullTuning(DecoderOnly):
    """Trains the backbone and the decoder."""

    trains_backbone = True
