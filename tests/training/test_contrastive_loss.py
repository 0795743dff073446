"""U2PL's contrastive loss, against cases with closed-form results."""

import math

import pytest
import torch

from lowlevel_seg.config.presets import load_preset
from lowlevel_seg.config.schema import U2PLConfig
from lowlevel_seg.training.contrastive_loss import ContrastiveLoss, PixelBatch

EMBEDDING_DIM = 8
NEGATIVE_COUNT = 3
TEMPERATURE = 0.5


def build_loss(class_count, queue_size=100):
    overrides = {"width": EMBEDDING_DIM, "queue": queue_size, "anchors": 8, "negatives": NEGATIVE_COUNT}
    return ContrastiveLoss(class_count, U2PLConfig(**load_preset("semi", "u2pl") | overrides))


def build_pixel_batch(probabilities, reliable_labels, is_labelled, is_high_entropy, teacher=None, student=None):
    """Build a batch from per-pixel lists. The `teacher` and `student` embeddings default to one-hot vectors."""
    if teacher is None:
        teacher = torch.eye(len(reliable_labels), EMBEDDING_DIM)
    if student is None:
        student = teacher
    tensors = map(torch.tensor, (probabilities, reliable_labels, is_labelled, is_high_entropy))
    return PixelBatch(student.clone().requires_grad_(), teacher, *tensors)


def list_negative_classes(pixels):
    """Return, for each pixel, the classes that it is a negative for."""
    return [row.nonzero()[:, 0].tolist() for row in pixels.find_negatives()]


def compute_info_nce(positive_similarity, negative_similarity):
    positive_term = math.exp(positive_similarity / TEMPERATURE)
    negative_term = NEGATIVE_COUNT * math.exp(negative_similarity / TEMPERATURE)
    return -math.log(positive_term / (positive_term + negative_term))


def test_negatives_depend_on_label_entropy_and_class_rank():
    pixels = build_pixel_batch(
        probabilities=[[0.4, 0.3, 0.15, 0.1, 0.05]] * 4,
        reliable_labels=[1, 255, 0, 255],
        is_labelled=[True, False, False, False],
        is_high_entropy=[False, True, False, False],
    )
    assert list_negative_classes(pixels) == [[0, 2], [3, 4], [], []]


@pytest.mark.parametrize(("class_count", "expected_classes"), [(2, [1]), (30, list(range(3, 20)))])
def test_high_entropy_pixel_is_negative_for_low_ranked_classes(class_count, expected_classes):
    probabilities = torch.linspace(1, 0, class_count).softmax(0).tolist()
    pixels = build_pixel_batch([probabilities], [255], is_labelled=[False], is_high_entropy=[True])
    assert list_negative_classes(pixels) == [expected_classes]


def test_contrastive_loss_equals_info_nce_with_absent_class():
    # Class 0 is absent, so indexing the queues by present classes would read the wrong ones.
    pixels = build_pixel_batch(
        probabilities=[[0.1, 0.7, 0.2], [0.1, 0.2, 0.7]],
        reliable_labels=[1, 2],
        is_labelled=[True, True],
        is_high_entropy=[False, False],
        student=5 * torch.tensor([[0.6, 0.8, *[0] * 6], [0, 1, *[0] * 6]]),
    )
    contrastive_loss = build_loss(class_count=3)
    expected = (compute_info_nce(0.6, 0.8) + compute_info_nce(1, 0)) / 2
    assert contrastive_loss(pixels).item() == pytest.approx(expected, abs=1e-5)
    assert contrastive_loss.get_extra_state()["pushed"] == [2, 1, 1]


def test_contrastive_loss_is_differentiable_zero_without_anchors():
    pixels = build_pixel_batch([[0.5, 0.5]], [255], is_labelled=[False], is_high_entropy=[False])
    loss = build_loss(class_count=2)(pixels)
    loss.backward()
    assert loss == 0
    assert not pixels.student_embeddings.grad.any()


def test_queue_keeps_newest_embeddings():
    contrastive_loss = build_loss(class_count=2, queue_size=3)
    for embedding in torch.eye(5, EMBEDDING_DIM):
        contrastive_loss(build_pixel_batch([[0.9, 0.1]], [0], [True], [False], teacher=embedding[None]))
    queue = contrastive_loss.get_extra_state()["queues"][1]
    assert sorted(queue.argmax(1).tolist()) == [2, 3, 4]
    assert contrastive_loss.filled_fraction == 0.5
