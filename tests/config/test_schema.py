"""Properties and cross-field validators of the config schema."""

import pytest

from lowlevel_seg import InputError
from lowlevel_seg.config.compose import compose_config

PREDICT = "predict model=run input=images output=predictions"


@pytest.mark.parametrize(("task", "is_multiclass", "class_count"), [("shadow", False, 0), ("rain", True, 18)])
def test_task_config_is_multiclass_only_with_classes(task, is_multiclass, class_count):
    task_config = compose_config("check", [f"task={task}"]).task
    assert task_config.is_multiclass is is_multiclass
    assert len(task_config.class_names) == class_count


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("check task=rain task.classes=null", "task.classes"),
        ("check task=rain task.subject=shadow", "task.classes"),
        ("train task=shadow optimizer.lr=0.1", "optimizer.lr=0.1"),
        ("train task=shadow +decoder.classes=3", "decoder.classes=3"),
        ("train task=shadow run_dir=run runs=runs", "run_dir=run"),
        ("train task=shadow +optimizer.fused=true trainer.gradient_clip_val=1", "optimizer.fused=false"),
        ("train task=rain batch_size=1", "semi.cutmix=0"),
        (f"{PREDICT} csv=scores.txt", "csv=scores.txt"),
        (f"{PREDICT} masks=true", "masks=true"),
        ("score task=shadow predictions=predictions dataset=istd invert_masks=true", "invert_masks"),
        ("score task=shadow predictions=predictions masks=masks data_root=data", "data_root"),
    ],
)
def test_schema_rejects_inconsistent_keys(command, expected):
    subcommand, *overrides = command.split()
    with pytest.raises(InputError) as error_info:
        compose_config(subcommand, overrides)
    assert expected in str(error_info.value)
