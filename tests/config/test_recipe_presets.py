"""The training hyperparameters that the task and recipe presets compose to."""

import pytest

from tests.support import configs

BINARY_TASKS = ["camouflage", "shadow", "shadow_sbu", "defocus", "forgery"]


@pytest.mark.parametrize(
    ("task", "size", "learning_rate", "epoch_count", "loss"),
    [
        ("camouflage", 352, 2e-4, 20, "bce_iou"),
        ("shadow", 400, 5e-4, 50, "balanced_bce"),
        ("shadow_sbu", 400, 5e-4, 20, "balanced_bce"),
        ("defocus", 320, 2e-4, 50, "bce"),
        ("forgery", 256, 5e-4, 50, "bce"),
    ],
)
def test_binary_task_defaults_match_paper_on_every_backbone(task, size, learning_rate, epoch_count, loss):
    for backbone in ("mit_b4", "dinov2_s", "sam_b"):
        config = configs.compose_raw_train_config(f"task={task}", f"backbone={backbone}")
        actual = (config.size, config.lr, config.epochs, config.loss, config.batch_size)
        assert actual == (size, learning_rate, epoch_count, loss, 4)


def test_rain_task_defaults_match_paper():
    config = configs.compose_raw_train_config("task=rain")
    assert (config.size, config.lr, config.epochs, config.batch_size, config.loss) == (769, 0.01, 200, 2, "ohem")
    assert (config.optimizer.momentum, config.optimizer.weight_decay, config.scheduler.power) == (0.9, 5e-4, 0.9)
    assert config.backbone.architecture.startswith("resnet101")
    assert (list(config.decoder.rates), config.semi.queue, config.semi.warm_up) == ([12, 24, 36], 30_000, 0)


def test_strong_recipe_differs_between_tasks_only_in_loss():
    keys = ["backbone", "tuner", "size", "crop", "jitter", "lr", "epochs", "batch_size", "optimizer", "scheduler"]
    reference = configs.compose_raw_train_config("recipe=strong")
    for task in BINARY_TASKS:
        config = configs.compose_raw_train_config(f"task={task}", "recipe=strong")
        assert [config[key] for key in keys] == [reference[key] for key in keys]
        assert config.loss == ("balanced_bce" if "shadow" in task else "bce_iou_mae")


def test_strong_recipe_trains_no_more_parameters_than_paper_model():
    segmenter = configs.build_model("recipe=strong")
    assert segmenter.count_parameters()["trainable"] <= 3_700_000
    assert not any(parameter.requires_grad for parameter in segmenter.backbone.parameters())


def test_explicit_overrides_take_precedence_over_recipe_in_any_order():
    explicit_overrides = ["backbone=mit_b0", "tuner=evp", "r=8", "size=256", "scheduler=cosine"]
    expected_decoder = configs.compose_raw_train_config("backbone=mit_b0").decoder
    for overrides in (["recipe=strong", *explicit_overrides], [*explicit_overrides, "recipe=strong"]):
        config = configs.compose_raw_train_config(*overrides)
        assert (config.backbone.hub, config.tuner.r, config.size) == ("nvidia/mit-b0", 8, 256)
        assert config.decoder == expected_decoder
        assert config.scheduler.T_max == config.epochs
