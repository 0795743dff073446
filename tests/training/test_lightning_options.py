"""Callbacks, loggers, the warm-up scheduler and extra trainer keys, through `train`."""

import logging
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lowlevel_seg.commands import train
from lowlevel_seg.training import progress
from lowlevel_seg.training.schedulers import create_warmup_cosine_scheduler
from tests.support.commands import (
    SMALL_DECODER,
    SYNTHETIC,
    TINY,
    assert_contains,
    assert_same_model,
    get_error_message,
    read_csv_rows,
    run_command,
    run_training,
)
from tests.support.nan_loss import run_training_until_nan

BASE_OVERRIDES = [*SYNTHETIC, SMALL_DECODER, "test=false"]
# No validation improves by this much, so training stops after 1 + patience epochs.
EARLY_STOPPING = [
    "callbacks=early_stopping",
    "callbacks.early_stopping.min_delta=10",
    "callbacks.early_stopping.patience=2",
    "val_fraction=0.25",
    "epochs=6",
]


def list_epochs(run_directory):
    return [int(row["epoch"]) for row in read_csv_rows(f"{run_directory}/log.csv")]


def test_early_stopping_and_warm_up_resume_exactly(monkeypatch):
    arguments = [*BASE_OVERRIDES, *EARLY_STOPPING, "scheduler=warmup_cosine", "scheduler.warm_up=0.3"]
    run_training("uninterrupted", *arguments)
    assert list_epochs("uninterrupted") == [1, 2, 3]

    run_training_until_nan("resumed", *arguments, loss_name="bce", finite_call_count=4, expected_epoch=3)

    def fail_to_save(*_):
        raise OSError("disk full")

    with monkeypatch.context() as patch:  # a second interruption, after training has stopped
        patch.setattr(train, "save_model", fail_to_save)
        assert "disk full" in get_error_message("train", *TINY, *arguments, "run_dir=resumed")
    run_training("resumed", *arguments)
    assert list_epochs("resumed") == [1, 2, 3]
    assert_same_model("resumed", "uninterrupted")


@pytest.mark.parametrize(("metric", "select_best"), [("mae", min), ("iou", max)])
def test_early_stopping_follows_direction_of_metric(metric, select_best):
    arguments = ["callbacks=early_stopping", "val_fraction=0.25", "epochs=3", f"task.metrics=[{metric}]", "lr=1e-2"]
    run_training("run", *BASE_OVERRIDES, *arguments)
    scores = [float(row[f"val/standard/{metric}"]) for row in read_csv_rows("run/log.csv")]
    states = torch.load("run/last.ckpt", weights_only=True)["callbacks"]
    (state,) = (state for key, state in states.items() if "EarlyStopping" in key)
    assert len(set(scores)) > 1
    assert state["best_score"].item() == pytest.approx(select_best(scores))


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        (["callbacks=early_stopping"], ["early_stopping", "val_fraction"]),
        (["callbacks=early_stopping", "+callbacks.early_stopping.patiense=1"], ["early_stopping", "patiense"]),
        (["scheduler=warmup_cosine", "scheduler.warm_up=2"], ["scheduler.warm_up=2"]),
        (["+trainer.strategy=absent"], ["absent"]),
        (["+trainer.max_time=soon"], ["trainer.max_time=soon"]),
    ],
)
def test_train_rejects_invalid_lightning_option(arguments, expected_fragments):
    assert_contains(get_error_message("train", *TINY, *BASE_OVERRIDES, *arguments), *expected_fragments)


def test_tensorboard_has_each_epoch_once_after_resume():
    arguments = [*BASE_OVERRIDES, "epochs=3", "logger=tensorboard"]
    run_training_until_nan("run", *arguments, loss_name="bce", finite_call_count=4, expected_epoch=3)
    run_training("run", *arguments)
    events = EventAccumulator("run/tensorboard").Reload().Scalars("loss")
    assert [event.step for event in events] == [1, 2, 3]
    expected_losses = [float(row["loss"]) for row in read_csv_rows("run/log.csv")]
    assert [event.value for event in events] == pytest.approx(expected_losses)


def test_fast_dev_run_scores_one_batch_and_writes_nothing(capsys):
    run_command("train", *TINY, *SYNTHETIC, SMALL_DECODER, "epochs=50", "+trainer.fast_dev_run=true")
    assert_contains(capsys.readouterr().out, "epoch 1/1", "synthetic (4 images)")
    assert not list(Path().iterdir())


def test_profiler_reports_training_step(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lightning.pytorch.profilers"), "handlers", [caplog.handler])
    run_training("run", *BASE_OVERRIDES, "+trainer.profiler=simple")
    assert "run_training_batch" in caplog.text


def test_log_has_scores_only_for_validated_epochs():
    run_training("run", *BASE_OVERRIDES, "val_fraction=0.25", "epochs=3", "+trainer.check_val_every_n_epoch=2")
    assert [bool(row["val/standard/mae"]) for row in read_csv_rows("run/log.csv")] == [False, True, False]


def test_piped_log_shows_step_and_remaining_time(capsys, monkeypatch):
    class Clock:
        seconds = 0

        def monotonic(self):
            self.seconds += 60
            return self.seconds

    monkeypatch.setattr(progress, "time", Clock())
    run_training("run", *BASE_OVERRIDES, "epochs=2")
    assert_contains(capsys.readouterr().out, "epoch 1/2, step 1/2: about 0:03:00", "epoch 2/2, step 2/2: about 0:00:00")


def test_warmup_cosine_rises_linearly_then_equals_torch_cosine():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler = create_warmup_cosine_scheduler(optimizer, total_iters=20, warm_up=0.2)
    reference_optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    reference = torch.optim.lr_scheduler.CosineAnnealingLR(reference_optimizer, T_max=16)

    def list_learning_rates(scheduler, step_count):
        learning_rates = []
        for _ in range(step_count):
            learning_rates += scheduler.get_last_lr()
            scheduler.optimizer.step()
            scheduler.step()
        return learning_rates

    expected = [0.2, 0.4, 0.6, 0.8, *list_learning_rates(reference, 16)]
    assert list_learning_rates(scheduler, 20) == pytest.approx(expected)
