"""The base class of tuners that share no parameters between blocks."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor, nn

from lowlevel_seg.models.base import Edit, Stage, Tuner


class PerBlockTuner(Tuner):
    """A tuner with one independent module, an editor, per block.

    Args:
        stages: The backbone's stages.
        build_editor: Called once per block, in order, with that block's stage. It returns a module whose forward maps
            the stage's patch embedding (B, N, C) to the block's `Edit`.
    """

    def __init__(self, stages: Sequence[Stage], build_editor: Callable[[Stage], nn.Module]) -> None:
        super().__init__(stages)
        self.editors = nn.ModuleList()
        for stage in stages:
            self.editors.append(nn.ModuleList(build_editor(stage) for _ in range(stage.depth)))

    def generate_edits(self, stage_index: int, embedding: Tensor, cue_features: Tensor | None) -> Iterator[Edit]:
        for editor in self.editors[stage_index].children():
            yield editor(embedding)
