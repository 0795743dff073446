"""U2PL's contrastive loss, with a queue of negatives for each class."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F
from torchmetrics.utilities.distributed import gather_all_tensors

from lowlevel_seg.config.schema import U2PLConfig
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.models.layers import resize_feature_map

_MIN_ANCHOR_PROBABILITY = 0.3
_TOP_RANK_COUNT = 3
_MAX_NEGATIVE_RANK = 19
_MAX_NEGATIVES_PER_STEP = 1024  # per class and process; otherwise one batch of large crops would replace a whole queue


class PixelBatch(NamedTuple):
    """A batch's N pixels at the embeddings' resolution, labelled images first."""

    student_embeddings: Tensor  # (N, width)
    teacher_embeddings: Tensor  # (N, width)
    probabilities: Tensor  # (N, classes), the teacher's
    reliable_labels: Tensor  # (N,): the label, or a low-entropy pseudo-label, else IGNORE_INDEX
    is_labelled: Tensor  # (N,)
    is_high_entropy: Tensor  # (N,): true only in unlabelled images

    @classmethod
    def from_feature_maps(
        cls,
        student_embeddings: Tensor,
        teacher_embeddings: Tensor,
        teacher_logits: Tensor,
        labels: Tensor,
        reliable_pseudo_labels: Tensor,
        high_entropy: Tensor,
    ) -> "PixelBatch":
        """Flatten a batch of L labelled and U unlabelled images.

        Args:
            student_embeddings: (L + U, width, h, w).
            teacher_embeddings: (L + U, width, h, w).
            teacher_logits: (L + U, classes, ...), at any resolution.
            labels: Class IDs (L, H, W).
            reliable_pseudo_labels: Class IDs (U, H, W), with `IGNORE_INDEX` on the other pixels.
            high_entropy: bool (U, H, W).
        """
        grid_size = student_embeddings.shape[-2:]

        def downsample_masks(labelled_masks: Tensor, unlabelled_masks: Tensor) -> Tensor:
            masks = torch.cat([labelled_masks, unlabelled_masks])[:, None]
            return F.interpolate(masks.float(), grid_size, mode="nearest-exact").flatten().to(masks.dtype)

        has_label = labels != IGNORE_INDEX
        return cls(
            student_embeddings=_flatten_pixels(student_embeddings),
            teacher_embeddings=_flatten_pixels(teacher_embeddings),
            probabilities=_flatten_pixels(resize_feature_map(teacher_logits.float(), grid_size).softmax(1)),
            reliable_labels=downsample_masks(labels, reliable_pseudo_labels),
            is_labelled=downsample_masks(has_label, torch.zeros_like(high_entropy)),
            is_high_entropy=downsample_masks(torch.zeros_like(has_label), high_entropy),
        )

    def find_negatives(self) -> Tensor:
        """Return bool (N, classes): whether each pixel is a hard negative for each class."""
        class_count = self.probabilities.shape[1]
        ranks = self.probabilities.argsort(dim=1, descending=True, stable=True).argsort(1)
        is_other_class = self.reliable_labels[:, None] != torch.arange(class_count, device=ranks.device)
        min_negative_rank = min(_TOP_RANK_COUNT, class_count - 1)  # With few classes, only the last rank qualifies.
        is_unlikely = (ranks >= min_negative_rank) & (ranks <= _MAX_NEGATIVE_RANK)
        unlabelled_negatives = self.is_high_entropy[:, None] & is_unlikely
        labelled_negatives = self.is_labelled[:, None] & is_other_class & (ranks < _TOP_RANK_COUNT)
        return unlabelled_negatives | labelled_negatives


class ContrastiveLoss(nn.Module):
    """InfoNCE between student embeddings, each class's mean teacher embedding, and that class's queue."""

    def __init__(self, class_count: int, config: U2PLConfig) -> None:
        super().__init__()
        self.config = config
        # Not a buffer, which DDP would broadcast at every step. Half precision halves the checkpoint.
        self.queues = torch.zeros(class_count, config.queue, config.width, dtype=torch.float16)
        self.push_counts = [0] * class_count

    @property
    def filled_fraction(self) -> float:
        """The mean fraction of each queue that holds embeddings."""
        return sum(min(count / self.config.queue, 1) for count in self.push_counts) / len(self.push_counts)

    def forward(self, pixels: PixelBatch) -> Tensor:
        """Return the loss, averaged over the classes that have both anchors and negatives."""
        self._push_negatives(pixels)
        anchor_indices = []
        candidates = []  # per class (anchors, 1 + negatives, width), the positive first
        for class_id, queue in enumerate(self.queues):
            is_member = pixels.reliable_labels == class_id
            is_eligible = is_member & (pixels.probabilities[:, class_id] > _MIN_ANCHOR_PROBABILITY)
            eligible_indices = is_eligible.nonzero()[:, 0]
            queue_length = min(self.push_counts[class_id], self.config.queue)
            if len(eligible_indices) and queue_length:
                anchor_indices.append(eligible_indices[torch.randint(len(eligible_indices), (self.config.anchors,))])
                positive = F.normalize(pixels.teacher_embeddings[is_member].mean(0), dim=0)
                negatives = queue[torch.randint(queue_length, (self.config.anchors, self.config.negatives))]
                candidates.append(torch.cat([positive.expand(self.config.anchors, 1, -1), negatives.float()], 1))
        if not anchor_indices:
            return 0 * pixels.student_embeddings.sum()  # DDP needs a gradient for every parameter.
        anchors = F.normalize(pixels.student_embeddings[torch.stack(anchor_indices)], dim=-1)
        class_pairs = zip(anchors[:, :, None], candidates, strict=True)
        similarity = torch.cat([queries @ keys.mT for queries, keys in class_pairs])
        return -(similarity[:, 0].float() / self.config.temperature).log_softmax(1)[:, 0].mean()

    def _push_negatives(self, pixels: PixelBatch) -> None:
        indices_by_class = []
        for is_negative in pixels.find_negatives().T:
            indices = is_negative.nonzero()[:, 0]
            indices_by_class.append(indices[torch.randperm(len(indices))[:_MAX_NEGATIVES_PER_STEP]])
        embeddings = F.normalize(pixels.teacher_embeddings[torch.cat(indices_by_class)], dim=1).half()
        class_ids = torch.cat([torch.full_like(indices, class_id) for class_id, indices in enumerate(indices_by_class)])
        if distributed.is_initialized():  # Every process keeps the same queues.
            embeddings = torch.cat(gather_all_tensors(embeddings))
            class_ids = torch.cat(gather_all_tensors(class_ids))
        self.queues = self.queues.to(embeddings.device)
        for class_id, queue in enumerate(self.queues):
            new_embeddings = embeddings[class_ids == class_id][-len(queue) :]
            queue[(self.push_counts[class_id] + torch.arange(len(new_embeddings))) % len(queue)] = new_embeddings
            self.push_counts[class_id] += len(new_embeddings)

    def get_extra_state(self) -> dict[str, Any]:
        return {"queues": self.queues, "pushed": self.push_counts}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.queues = state["queues"]
        self.push_counts = state["pushed"]


def _flatten_pixels(feature_map: Tensor) -> Tensor:
    return feature_map.permute(0, 2, 3, 1).flatten(0, 2).float()
