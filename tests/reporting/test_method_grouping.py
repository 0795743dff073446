"""Which results share a row of the report, which are comparable, and how the rows are named."""

from pathlib import Path

import pytest

from tests.reporting.test_method_tables import (
    BINARY,
    list_names,
    read_markdown,
    read_table,
    write_evaluation,
    write_experiment,
)
from tests.support.commands import get_error_message, run_command
from tests.support.images import generate_mask, save_image

pytestmark = pytest.mark.usefixtures("stub_plot")


def write_masks(directory, shift=0, prefix=""):
    for index in range(3):
        save_image(generate_mask(shift=shift * (index + 1)), f"{directory}/{prefix}{index}.png")


def run_score(name, *overrides):
    run_command("score", "task=binary", "resamples=100", "workers=1", f"output=outputs/{name}.json", *overrides)


def test_report_groups_evaluations_by_fixed_threshold():
    write_experiment("a", [0.5, 0.6])
    for index, (seed, threshold) in enumerate([(0, 0.3), (0, 0.6), (1, 0.6)]):
        write_evaluation(f"evaluation{index}", Path(f"outputs/a{seed}").absolute(), 0.5, threshold=threshold)
    run_command("report")
    rows = [(row["experiment"], row["seeds"]) for row in read_table("evaluations_binary")]
    assert rows == [("tuner=lora threshold=0.3", "1"), ("tuner=lora threshold=0.6", "2")]


@pytest.mark.parametrize("baseline", ["epochs=1", "outputs/a0"])
def test_report_selects_baseline_evaluation_with_same_conditions(baseline):
    write_experiment("a", [0.5], epochs=1)
    write_experiment("b", [0.5], epochs=2)
    for index, (run, threshold) in enumerate([("a0", 0.3), ("a0", 0.6), ("b0", 0.6)]):
        write_evaluation(f"evaluation{index}", Path(f"outputs/{run}").absolute(), 0.5, threshold=threshold)
    run_command("report", f"baseline={baseline}")
    assert list_names("evaluations_binary")[0] == "epochs=1 threshold=0.6"


def test_report_compares_negatives_only_for_metrics_that_include_them():
    for shift, directory in enumerate(("masks", "a", "b", "c")):
        write_masks(directory, shift)
    write_masks("negatives_b", prefix="b")
    write_masks("negatives_c", prefix="c")
    run_score("a", "predictions=a", "masks=masks")
    for name in "bc":
        run_score(name, f"predictions={name}", "masks=masks", f"negatives=negatives_{name}")
    run_command("report", "baseline=b", "metrics=[iou,image_f1]")
    actual = {
        (row["experiment"], row["metric"]): row["covers_images"] for row in read_table("experiments_binary_differences")
    }
    assert actual == {("a", "iou"): "exact", ("c", "iou"): "exact", ("c", "image_f1"): "other images"}


def test_report_joins_equal_score_names_across_datasets():
    for dataset in ("camo", "cod"):
        for shift, directory in enumerate(("masks", "A", "B")):
            write_masks(f"{directory}/{dataset}", shift, dataset)
        run_score(dataset, f"predictions=[A/{dataset},B/{dataset}]", f"masks=masks/{dataset}", "names=[A,B]")
    run_command("report", "metrics=iou")
    rows = [(row["experiment"], row["dataset"]) for row in read_table()]
    assert rows == [("A", "camo"), ("A", "cod"), ("B", "camo"), ("B", "cod")]
    assert "other images" not in read_markdown()


@pytest.mark.parametrize("names", ["A", "[A,A]", "[A,'']"])
def test_score_rejects_invalid_names(names):
    assert "expected 2" in get_error_message("score", "task=binary", "predictions=[a,b]", "masks=m", f"names={names}")


def test_report_names_callbacks_by_option():
    overrides = [*BINARY, "callbacks=early_stopping"]
    write_experiment("a", [0.5])
    write_experiment("b", [0.5], overrides)
    run_command("report")
    assert list_names() == ["callbacks=early_stopping", "tuner=lora"]
    write_experiment("c", [0.5], [*overrides, "callbacks.early_stopping.patience=5"])
    run_command("report")
    assert list_names()[1] == "callbacks=early_stopping callbacks.early_stopping.patience=5"


def test_report_names_edited_tuner_by_digest():
    target = "my_method.MyTuner"
    for name in "ab":
        write_experiment(name, [0.5], tuner={"_target_": target}, component_digests={target: name * 64})
    run_command("report")
    assert list_names() == [f"source({target})={name * 8}" for name in "ab"]
    write_experiment("c", [0.5])
    run_command("report")
    assert list_names() == [*(f"tuner=MyTuner source({target})={name * 8}" for name in "ab"), "tuner=lora"]
