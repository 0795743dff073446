"""U2PL (Wang et al., CVPR 2022): an EMA teacher's reliable pixels are labels, and its unreliable ones negatives."""

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lowlevel_seg.acceleration.graphed_loss import LossFunction
from lowlevel_seg.config.schema import U2PLConfig
from lowlevel_seg.constants import IGNORE_INDEX
from lowlevel_seg.models import Segmenter
from lowlevel_seg.models.layers import build_conv_head
from lowlevel_seg.training.contrastive_loss import ContrastiveLoss, PixelBatch
from lowlevel_seg.training.losses import cross_entropy
from lowlevel_seg.training.objectives import AuxiliaryHeadObjective, LossOutput, pad_labels, upsample_logits


class Network(NamedTuple):
    """The student or the teacher. As it is no `nn.Module`, the optimizer, DDP and `train()` skip the teacher."""

    segmenter: Segmenter
    represent: nn.Module

    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """Return the logits, the embeddings and the backbone's feature maps, each at its own resolution."""
        features = self.segmenter.backbone(images, self.segmenter.tuner)
        hidden = self.segmenter.decoder.hidden(features, images)
        return self.segmenter.decoder.logits(hidden), self.represent(hidden), features

    def get_stored_state_dict(self) -> dict[str, Tensor]:
        """Return the tensors that a checkpoint stores."""
        return self.segmenter.get_stored_state_dict() | self.represent.state_dict(prefix="represent.")


class U2PL(AuxiliaryHeadObjective):
    """Adds a pseudo-label loss and a contrastive loss on unlabelled images to the supervised loss."""

    def __init__(self, loss: LossFunction, student: Segmenter, class_count: int, config: U2PLConfig) -> None:
        super().__init__(loss, student, class_count)
        self.config = config
        self.contrast = ContrastiveLoss(class_count, config)
        self.represent = build_conv_head(student.decoder.hidden_width, config.width, config.width)
        shared_modules = {} if student.tuner.trains_backbone else {id(student.backbone): student.backbone}
        self.teacher = copy.deepcopy(Network(student, self.represent), shared_modules)
        for module in self.teacher:
            module.requires_grad_(False)

    def forward(self, segmenter: Segmenter, batch: Any, progress: float) -> LossOutput:
        for module in self.teacher:
            module.to(batch.images.device)
        if progress < self.config.warm_up:
            supervised_loss = super().forward(segmenter, batch, progress).loss
            # DDP needs a gradient for every parameter.
            zero = 0 * torch.stack([parameter.sum() for parameter in self.represent.parameters()]).sum()
            return self._combine_losses(supervised_loss, zero, zero)

        labelled = segmenter.preprocess(batch.images)
        unlabelled = segmenter.preprocess(batch.unlabelled)
        labels = pad_labels(batch.masks, labelled)
        is_padding = pad_labels(batch.padding, unlabelled) == IGNORE_INDEX
        teacher_logits, teacher_embeddings = self._run_teacher(unlabelled)
        pseudo_labels = upsample_logits(teacher_logits, unlabelled).max(1).indices.masked_fill(is_padding, IGNORE_INDEX)
        if torch.rand(()) < self.config.cutmix:
            unlabelled, pseudo_labels = apply_cutmix(unlabelled, pseudo_labels)
            teacher_logits, teacher_embeddings = self._run_teacher(unlabelled)
        entropy = torch.special.entr(upsample_logits(teacher_logits, unlabelled).softmax(1)).sum(1)
        unreliable_fraction = self.config.unreliable * (1 - progress)
        low_entropy, high_entropy = split_by_entropy(entropy, pseudo_labels != IGNORE_INDEX, unreliable_fraction)

        logits, embeddings, features = Network(segmenter, self.represent)(torch.cat([labelled, unlabelled]))
        supervised_loss = self.compute_supervised_loss(logits, features, labels)
        unlabelled_logits = upsample_logits(logits[len(labels) :], pseudo_labels)
        unsupervised_loss = pseudo_label_loss(unlabelled_logits, pseudo_labels, high_entropy)

        labelled_teacher_logits, labelled_teacher_embeddings = self._run_teacher(labelled)
        pixels = PixelBatch.from_feature_maps(
            student_embeddings=embeddings,
            teacher_embeddings=torch.cat([labelled_teacher_embeddings, teacher_embeddings]),
            teacher_logits=torch.cat([labelled_teacher_logits, teacher_logits]),
            labels=labels,
            reliable_pseudo_labels=pseudo_labels.masked_fill(~low_entropy, IGNORE_INDEX),
            high_entropy=high_entropy,
        )
        return self._combine_losses(supervised_loss, unsupervised_loss, self.contrast(pixels))

    def _combine_losses(self, supervised: Tensor, unsupervised: Tensor, contrastive: Tensor) -> LossOutput:
        loss = supervised + unsupervised + self.config.contrast_weight * contrastive
        logged_values = {
            "supervised": supervised,
            "unsupervised": unsupervised,
            "contrastive": contrastive,
            "queue_fill": loss.new_tensor(self.contrast.filled_fraction),
        }
        return LossOutput(loss, logged_values)

    @torch.no_grad()
    def _run_teacher(self, images: Tensor) -> tuple[Tensor, Tensor]:
        backbone = self.teacher.segmenter.backbone
        was_training = backbone.training  # The student may share the backbone, and needs its stochastic depth.
        for module in self.teacher:
            module.eval()
        logits, embeddings, _ = self.teacher(images)
        backbone.train(was_training)
        return logits, embeddings

    @torch.no_grad()
    def on_optimizer_step_end(self, segmenter: Segmenter, step_count: int) -> None:
        decay = min(1 - 1 / step_count, self.config.teacher_decay)
        student_state = Network(segmenter, self.represent).get_stored_state_dict()
        for key, average in self.teacher.get_stored_state_dict().items():
            if average.is_floating_point():
                average.lerp_(student_state[key], 1 - decay)

    def get_inference_model(self, segmenter: Segmenter) -> Segmenter:
        return self.teacher.segmenter.to(segmenter.backbone.mean.device).eval()

    def get_extra_state(self) -> dict[str, Tensor]:
        return self.teacher.get_stored_state_dict()

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        for key, tensor in self.teacher.get_stored_state_dict().items():
            tensor.copy_(state[key])


def apply_cutmix(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Replace a random box of half the area, in each image and its labels, with the previous sample's."""
    height, width = labels.shape[-2:]
    box_masks = torch.zeros(labels.shape, dtype=torch.bool)
    for box_mask in box_masks:
        box_width = int(torch.randint((width + 1) // 2, width + 1, ()))
        box_height = min(height, round(height * width / 2 / box_width))
        top = int(torch.randint(height - box_height + 1, ()))
        left = int(torch.randint(width - box_width + 1, ()))
        box_mask[top : top + box_height, left : left + box_width] = True
    box_masks = box_masks.to(labels.device)
    mixed_images = torch.where(box_masks[:, None], images.roll(1, 0), images)
    return mixed_images, torch.where(box_masks, labels.roll(1, 0), labels)


def split_by_entropy(entropy: Tensor, is_valid: Tensor, fraction: float) -> tuple[Tensor, Tensor]:
    """Return masks of the `fraction` of the valid pixels with the lowest entropy, and with the highest."""
    values = entropy[is_valid]
    pixel_count = round(fraction * len(values))
    if not pixel_count:
        return torch.zeros_like(is_valid), torch.zeros_like(is_valid)
    low_threshold = values.kthvalue(pixel_count).values
    high_threshold = values.kthvalue(max(1, len(values) - pixel_count)).values
    return is_valid & (entropy <= low_threshold), is_valid & (entropy > high_threshold)


def pseudo_label_loss(logits: Tensor, pseudo_labels: Tensor, high_entropy: Tensor) -> Tensor:
    """Compute the mean cross-entropy of the reliable pixels, divided by their fraction of all valid pixels."""
    reliable_labels = pseudo_labels.masked_fill(high_entropy, IGNORE_INDEX)
    reliable_count = (reliable_labels != IGNORE_INDEX).sum().clamp_min(1)
    valid_count = (pseudo_labels != IGNORE_INDEX).sum()
    return cross_entropy(logits, reliable_labels) * valid_count / reliable_count
