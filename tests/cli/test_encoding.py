"""Non-ASCII arguments and paths under restrictive locales."""

import os

from tests.support.commands import RAIN, SMALL_RESNET, TINY, read_json, run_subprocess
from tests.support.images import write_dataset_directory


def test_train_accepts_non_ascii_names_in_ascii_locale():
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    arguments = [*TINY, *RAIN, *SMALL_RESNET, "semi=none", "logger=offline", "task.classes.names=[fond,chaussée]"]
    process = run_subprocess("train", *arguments, "run_dir=résultats", env=environment)
    assert process.returncode == 0, process.stderr
    scores = read_json("résultats/result.json")["scores"]["synthetic"]["standard"]
    assert list(scores)[-2:] == ["iou/fond", "iou/chaussée"]


def test_check_escapes_names_that_stdout_cannot_encode():
    write_dataset_directory("写真", 5)
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = run_subprocess("check", "task=shadow", "data=folder", "data_root=写真", env=environment)
    assert process.returncode == 0, process.stderr
    assert r"\u5199\u771f/images" in process.stdout
