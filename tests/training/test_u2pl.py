"""The U2PL objective: CutMix, entropy filtering and the teacher."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lowlevel_seg.config.presets import load_preset
from lowlevel_seg.config.schema import U2PLConfig
from lowlevel_seg.data.torch_datasets import SemiSupervisedBatch
from lowlevel_seg.training.losses import cross_entropy, ohem
from lowlevel_seg.training.u2pl import U2PL, apply_cutmix, pseudo_label_loss, split_by_entropy
from tests.support import configs

CLASS_COUNT = 3


def build_student(backbone="tiny_resnet", *overrides, weights="random"):
    decoder_overrides = ["decoder.width=8", f"+decoder.classes={CLASS_COUNT}"]
    return configs.build_model(f"backbone={backbone}", *overrides, *decoder_overrides, weights=weights)


def build_objective(student, loss=ohem, **config_overrides):
    values = load_preset("semi", "u2pl") | {"width": 8, "queue": 100, "anchors": 8, "negatives": 3}
    return U2PL(loss, student, CLASS_COUNT, U2PLConfig(**values | config_overrides))


def generate_batch(device="cpu"):
    labelled_images, unlabelled_images = torch.randint(256, (2, 2, 3, 66, 66), dtype=torch.uint8).to(device)
    masks = torch.randint(CLASS_COUNT, (2, 1, 66, 66), dtype=torch.uint8).to(device)
    return SemiSupervisedBatch(labelled_images, masks, unlabelled_images, torch.zeros_like(masks))


@given(st.integers(8, 60), st.integers(8, 60))
def test_cutmix_pastes_same_half_area_box_into_images_and_labels(height, width):
    labels = torch.arange(3)[:, None, None].expand(3, height, width)
    images = labels[:, None].float().expand(-1, 3, -1, -1)
    mixed_images, mixed_labels = apply_cutmix(images, labels)
    assert torch.equal(mixed_images[:, 2].long(), mixed_labels)
    for is_pasted in mixed_labels != labels:
        bounding_box_area = is_pasted.any(0).sum() * is_pasted.any(1).sum()
        assert is_pasted.sum() == bounding_box_area == pytest.approx(height * width / 2, abs=width / 2)


def test_split_by_entropy_selects_tails_of_valid_pixels():
    entropy = torch.arange(12.0).view(1, 1, 12)
    is_low_entropy, is_high_entropy = split_by_entropy(entropy, entropy < 10, 0.2)
    assert entropy[is_low_entropy].tolist() == [0, 1]
    assert entropy[is_high_entropy].tolist() == [8, 9]


@pytest.mark.parametrize(("valid_count", "fraction"), [(10, 0), (0, 0.2)])
def test_split_by_entropy_selects_nothing_for_zero_fraction_or_no_valid_pixels(valid_count, fraction):
    entropy = torch.arange(12.0).view(1, 1, 12)
    is_low_entropy, is_high_entropy = split_by_entropy(entropy, entropy < valid_count, fraction)
    assert not is_low_entropy.any()
    assert not is_high_entropy.any()


def test_pseudo_label_loss_excludes_high_entropy_pixels_and_rescales():
    pixel_indices = torch.arange(12).view(1, 1, 12)
    is_valid = pixel_indices < 10
    is_high_entropy = is_valid & (pixel_indices >= 8)
    pseudo_labels = torch.where(is_valid, 0, 255)
    logits = torch.zeros(1, 4, 1, 12)
    logits[0, 0, 0, 8:] = -50  # These pixels would dominate the loss if they counted.
    assert pseudo_label_loss(logits, pseudo_labels, is_high_entropy).item() == pytest.approx(math.log(4) * 10 / 8)
    assert pseudo_label_loss(logits, pseudo_labels, is_valid) == 0
    assert cross_entropy(logits, torch.full_like(pseudo_labels, 255)) == 0


def test_teacher_is_moving_average_of_student_parameters_and_buffers():
    student = build_student()
    objective = build_objective(student, teacher_decay=0.75)
    # The first four averages are arithmetic means; from then on, teacher_decay limits the teacher's weight.
    student_values = [8.0, 4.0, 3.0, 1.0, 12.0]
    expected_values = [8, 6, 5, 4, 6]
    for update_count, (value, expected) in enumerate(zip(student_values, expected_values, strict=True), 1):
        student.backbone.net.conv1.weight.data.fill_(value)
        student.backbone.net.bn1.running_var.fill_(value)
        objective.on_optimizer_step_end(student, update_count)
        teacher_network = objective.get_inference_model(student).backbone.net
        assert teacher_network.conv1.weight.mean().item() == pytest.approx(expected)
        assert teacher_network.bn1.running_var.mean().item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "model_overrides",
    [
        "tiny_resnet",
        "tiny_resnet tuner=decoder",
        *(f"tiny_mit tuner={tuner}" for tuner in configs.TUNERS),
        "tiny_vit tuner=vpt",
        "tiny_dinov2 tuner=lora",
        "tiny_sam tuner=evp decoder=deeplab",
    ],
)
def test_u2pl_step_gives_every_trainable_parameter_a_gradient(model_overrides):
    backbone, *overrides = model_overrides.split()
    student = build_student(backbone, *overrides, weights=configs.write_weights(backbone, "weights.pth"))
    objective = build_objective(student, warm_up=0.2, cutmix=1)
    trains_backbone = student.tuner.trains_backbone
    assert (objective.teacher.segmenter.backbone is student.backbone) != trains_backbone

    training_modes = [module.training for module in student.modules()]
    parameters = [*student.parameters(), *objective.parameters()]
    trainable_parameters = [parameter for parameter in parameters if parameter.requires_grad]
    for progress, is_after_warm_up in ((0.1, False), (0.2, True)):
        output = objective(student, generate_batch(), progress)
        assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(output.loss, trainable_parameters))
        assert bool(output.logged_values["unsupervised"] > 0) == is_after_warm_up
        assert bool(output.logged_values["contrastive"] > 0) == is_after_warm_up
    assert [module.training for module in student.modules()] == training_modes
    assert any("backbone." in key for key in objective.get_extra_state()) == trains_backbone


def test_teacher_moves_to_student_device_during_warm_up():
    student = build_student()
    objective = build_objective(student, cross_entropy, warm_up=0.5).to("meta")
    objective(student.to("meta"), generate_batch("meta"), 0)
    objective.on_optimizer_step_end(student, 1)
    assert all(tensor.is_meta for tensor in objective.teacher.get_stored_state_dict().values())
