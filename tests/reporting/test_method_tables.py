"""The report's tables of the user's experiments, on synthetic run directories."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from lowlevel_seg.reporting import robustness_plots
from lowlevel_seg.storage.files import write_json
from tests.support.commands import assert_contains, get_error_message, read_csv_rows, read_json, run_command
from tests.support.format_1 import FIXTURE_DIRECTORY
from tests.support.images import generate_mask, save_image
from tests.support.reports import HtmlDocument, write_synthetic_run

pytestmark = pytest.mark.usefixtures("stub_plot")

BINARY = ["task=binary"]
DIFFICULTIES = np.linspace(-0.1, 0.1, 8)


def write_experiment(name, seed_scores, overrides=BINARY, prefix="image", result_changes=(), **config_changes):
    """Write a run per seed. Each of `seed_scores` is its images' IoU, or their mean."""
    for seed, scores in enumerate(seed_scores):
        ious = scores if np.ndim(scores) else scores + DIFFICULTIES
        columns = {"iou": ious, "f1": ious**0.5, "mae": 1 - ious, "auc": ious}
        changes = config_changes | {"seed": seed}
        write_synthetic_run(f"outputs/{name}{seed}", overrides, {"test": columns}, changes, result_changes, prefix)


def write_evaluation(name, model, iou, **changes):
    """Write the result of `evaluate` on the dataset `other`."""
    directory = write_synthetic_run(f"outputs/{name}", BINARY, {"other": {"iou": iou + DIFFICULTIES}})
    (directory / "config.yaml").unlink()
    write_json(directory / "result.json", read_json(directory / "result.json") | {"model": str(model), **changes})


def read_table(name="experiments_binary"):
    return read_csv_rows(f"outputs/report/{name}.csv")


def read_markdown(name="experiments_binary"):
    return Path(f"outputs/report/{name}.md").read_text()


def list_names(name="experiments_binary"):
    return list(dict.fromkeys(row["experiment"] for row in read_table(name)))


def test_report_tests_seeds_and_corrects_for_comparisons(capsys):
    seed_scores = {"a": [0.50, 0.52, 0.51], "b": [0.70, 0.72, 0.73], "c": [0.48, 0.56, 0.53]}
    for epochs, (name, scores) in enumerate(seed_scores.items(), 1):
        write_experiment(name, scores, epochs=epochs)
    run_command("report", "baseline=epochs=1", "metrics=iou")

    expected = [stats.ttest_ind(seed_scores[name], seed_scores["a"], equal_var=False) for name in "bc"]
    rows = read_table("experiments_binary_differences")
    assert [float(row["uncorrected_p_value"]) for row in rows] == pytest.approx([test.pvalue for test in expected])
    assert [float(row["p_value"]) for row in rows] == pytest.approx([2 * expected[0].pvalue, expected[1].pvalue])
    assert (float(rows[0]["lower"]), float(rows[0]["upper"])) == pytest.approx(expected[0].confidence_interval(0.975))
    assert_contains(read_markdown("experiments_binary_differences"), "**better**", "not significant", "2 comparisons")
    assert_contains(read_markdown(), "| epochs=2 | 3 | 0.00 | **0.717 ± 0.015** |", "| 0.510 ± 0.010 |")
    assert_contains(capsys.readouterr().out, "0.717 ± 0.015", "+0.207")
    html = Path("outputs/report/index.html").read_text()
    assert "<b>0.717 ± 0.015</b>" in html
    assert "†" not in html
    assert "table" not in {path.name[:5] for path in Path("outputs/report").iterdir()}


def test_report_states_that_one_seed_does_not_cover_seed_variation():
    scores, baseline_scores = np.random.default_rng(0).random((2, 20))
    scores[3] = baseline_scores[3] = np.nan
    write_experiment("a", [baseline_scores], epochs=1)
    write_experiment("b", [scores], epochs=2)
    run_command("report", "metrics=iou")
    (row,) = read_table("experiments_binary_differences")
    assert float(row["p_value"]) == pytest.approx(stats.ttest_rel(scores, baseline_scores, nan_policy="omit").pvalue)
    assert (row["covers_seeds"], row["covers_images"]) == ("False", "exact")
    for name in ("experiments_binary", "experiments_binary_differences"):
        assert "seed variation is not covered" in read_markdown(name)
    expected_indices = np.argsort(-np.abs(scores - baseline_scores))[:5]
    assert [row["image"] for row in read_table("experiments_binary_images")] == [f"image{i}" for i in expected_indices]


def test_report_tests_groups_of_images_that_share_a_score():
    group_scores = np.random.default_rng(0).random((2, 6))
    for index, scores in enumerate(group_scores):
        image_scores = {"test": {"f_beta": scores.repeat(4)}}
        write_synthetic_run(f"outputs/{index}", ["task=defocus"], image_scores, {"batch_size": index + 1})
    run_command("report", "protocols=paper")
    (row,) = read_table("experiments_defocus_differences")
    assert float(row["p_value"]) == pytest.approx(stats.ttest_rel(*group_scores).pvalue)


def test_report_uses_stored_value_of_pooled_score_and_marks_approximation():
    for name, epochs, bers in (("a", 1, [9.0, 9.2, 9.1]), ("b", 2, [4.0, 4.3, 4.1])):
        for seed, ber in enumerate(bers):
            changes = {"scores": {"test": {"standard": {"ber": ber, "image_auc": ber / 10}}}}
            config_changes = {"seed": seed, "batch_size": epochs}
            image_scores = {"test": {"ber": 20 + DIFFICULTIES}}
            write_synthetic_run(f"outputs/{name}{seed}", ["task=shadow"], image_scores, config_changes, changes)
    run_command("report")
    ber_row, auc_row = read_table("experiments_shadow_differences")
    assert float(ber_row["difference"]) == pytest.approx(12.4 / 3 - 9.1)
    assert [row["covers_images"] for row in (ber_row, auc_row)] == ["approximate", "none"]
    assert_contains(read_markdown("experiments_shadow_differences"), "**better b**", "**worse c**", "pools pixels")
    assert_contains(read_markdown("experiments_shadow"), "**4.13 ± 0.15**", "**0.910 ± 0.010**")


@pytest.mark.parametrize(("prefix", "image_digest"), [("other", "1"), ("image", "2")], ids=["names", "content"])
def test_report_does_not_compare_scores_on_different_images(prefix, image_digest):
    manifest = {"image_digests": ["1"], "columns": {}, "rows": {"test: image0": [0, 8]}}
    write_experiment("a", [0.5, 0.51], epochs=1, result_changes={"examples": manifest})
    changes = {"examples": manifest | {"image_digests": [image_digest]}}
    write_experiment("b", [0.9, 0.91], prefix=prefix, epochs=2, result_changes=changes)
    run_command("report")
    assert {(row["p_value"], row["covers_images"]) for row in read_table("experiments_binary_differences")} == {
        ("", "other images")
    }
    assert "**" not in read_markdown()
    assert "other images" in read_markdown()


def test_report_works_without_per_image_files():
    write_experiment("a", [0.5, 0.51], epochs=1)
    write_experiment("b", [0.9, 0.93], epochs=2)
    Path("outputs/b0/per_image.csv").unlink()
    run_command("report", "metrics=iou")
    (row,) = read_table("experiments_binary_differences")
    assert float(row["p_value"]) == pytest.approx(stats.ttest_ind([0.9, 0.93], [0.5, 0.51], equal_var=False).pvalue)
    assert row["covers_images"] == "none"


@pytest.mark.parametrize(
    ("all_overrides", "expected_names"),
    [
        (["seed=0"], ["tuner=evp"]),
        (["r=16", "r=4", "tuner=lora"], ["tuner=evp r=4", "tuner=evp r=16", "tuner=lora"]),
        (["lr=1e-3 epochs=2", "seed=0"], ["lr=0.0002 epochs=50", "lr=0.001 epochs=2"]),
        (["name=ours", "tuner=lora"], ["ours", "tuner=lora"]),
        (["name=ours r=8", "name=ours"], ["ours r=4", "ours r=8"]),
        (["backbone=mit_b2", "init=/home/a/first"], ["backbone=mit_b2", "backbone=mit_b4 init=first"]),
        (
            ["seed=0", "r=8", "tuner.cue=none", "flip=false", "size=64"],
            ["flip=false", "r=8", "size=64", "tuner.cue=none", "tuner=evp"],
        ),
    ],
)
def test_report_names_experiments_by_differing_settings(all_overrides, expected_names):
    for index, overrides in enumerate(all_overrides):
        write_experiment(f"run{index}_", [0.5], ["task=defocus", *overrides.split()])
    run_command("report")
    assert list_names("experiments_defocus") == expected_names


def test_report_names_outside_tuner_by_its_class():
    write_experiment("a", [0.5])
    write_experiment("b", [0.5], tuner={"_target_": "my_module.MyTuner", "width": 4}, loss="my_module.my_loss")
    run_command("report")
    assert list_names() == ["tuner=MyTuner loss=my_module.my_loss", "tuner=lora loss=bce_iou_mae"]


@pytest.mark.parametrize("baseline", ["epochs=3", "3", "outputs/c0"])
def test_report_finds_baseline_by_name_value_or_directory(baseline):
    for epochs, name in enumerate("abc", 1):
        write_experiment(name, [0.5], epochs=epochs)
    run_command("report", f"baseline={baseline}")
    assert list_names() == ["epochs=3", "epochs=1", "epochs=2"]
    assert {row["baseline"] for row in read_table("experiments_binary_differences")} == {"epochs=3"}


@pytest.mark.parametrize(
    ("override", "expected_fragments"),
    [
        ("baseline=vpt", ["baseline=vpt", "epochs=1 flip=true"]),
        ("baseline=flip=true", ["matches 2", "epochs=2 flip=true"]),
        ("metrics=[iou,aux]", ["metrics=aux", "auc"]),
        ("datasets=camo", ["datasets=camo", "test"]),
        ("protocols=other", ["protocols=", "standard"]),
    ],
)
def test_report_rejects_unknown_selection(override, expected_fragments):
    for epochs in (1, 2, 3):
        write_experiment(f"run{epochs}_", [0.5], epochs=epochs, flip=epochs < 3)
    assert_contains(get_error_message("report", override), *expected_fragments)
    assert not Path("outputs/report").exists()


def test_report_shows_main_metrics_on_test_sets_unless_more_is_requested():
    def list_columns(task, *overrides):
        run_command("report", f"runs={FIXTURE_DIRECTORY}/runs", "output=outputs/report", *overrides)
        return [(row["dataset"], row["protocol"], row["metric"]) for row in read_table(f"experiments_{task}")]

    assert list_columns("shadow") == [("test", "standard", "ber")]
    assert list_columns("rain") == [("test", "standard", "miou")]
    assert len(list_columns("shadow", "metrics=all", "protocols=[standard,paper]", "datasets=[validation,test]")) == 16
    assert [metric for *_, metric in list_columns("rain", "metrics=iou")] == ["iou/sky", "iou/road", "iou/car"]


def test_report_groups_evaluations_by_experiment_and_averages_robustness(monkeypatch):
    plotted_curves = []
    draw_curves = robustness_plots.draw_robustness_curves

    def record_and_draw(curves_by_model, *arguments):
        plotted_curves.append(curves_by_model)
        return draw_curves(curves_by_model, *arguments)

    monkeypatch.setattr(robustness_plots, "draw_robustness_curves", record_and_draw)
    ious = {"a": [0.3, 0.34], "b": [0.6, 0.7]}
    for epochs, (name, seed_ious) in enumerate(ious.items(), 1):
        write_experiment(name, [0.5, 0.6], epochs=epochs)
        for seed, iou in enumerate(seed_ious):
            points = [{"level": level, "scores": {"standard": {"iou": iou / (level or 1)}}} for level in (None, 2)]
            # The second experiment's runs were moved here after their evaluation.
            model = Path(f"outputs/a{seed}").absolute() if name == "a" else f"/moved/b{seed}/model.safetensors"
            write_evaluation(f"evaluation_{name}{seed}", model, iou, robustness={"other": {"jpeg": points}})
    run_command("report")
    (row,) = read_table("evaluations_binary_differences")
    assert (row["experiment"], row["baseline"], row["dataset"]) == ("epochs=2", "epochs=1", "other")
    assert float(row["p_value"]) == pytest.approx(stats.ttest_ind(ious["b"], ious["a"], equal_var=False).pvalue)
    (curves,) = plotted_curves
    actual = {name: [point["scores"]["standard"]["iou"] for point in curves[name]["jpeg"]] for name in curves}
    assert actual == {"epochs=1": pytest.approx([0.32, 0.16]), "epochs=2": pytest.approx([0.65, 0.325])}
    assert any(url.startswith("data:image/png") for url in HtmlDocument("outputs/report/index.html").urls)


def test_report_does_not_count_repeated_evaluation_as_another_seed():
    for name in ("first", "second"):
        write_evaluation(name, "/models/ours.safetensors", 0.5)
    run_command("report")
    rows = [(row["experiment"], row["seeds"]) for row in read_table("evaluations_binary")]
    assert rows == [("ours.safetensors (outputs/first)", "1"), ("ours.safetensors (outputs/second)", "1")]


def test_report_separates_evaluations_with_custom_threshold():
    write_experiment("a", [0.5, 0.6])
    for seed, threshold in enumerate((0.3, 0.4)):
        model = Path(f"outputs/a{seed}").absolute()
        write_evaluation(f"best{seed}", model, 0.7, threshold=threshold, threshold_source="best")
        write_evaluation(f"default{seed}", model, 0.5)
    run_command("report")
    rows = [(row["experiment"], row["seeds"], round(float(row["ours"]), 6)) for row in read_table("evaluations_binary")]
    assert rows == [("tuner=lora threshold=best", "2", 0.7), ("tuner=lora", "2", 0.5)]


def test_report_estimates_image_variance_of_miou_from_class_scores():
    road_ious = np.random.default_rng(0).random((2, 4))
    car_ious = np.array([[0.2, 0.4, np.nan, np.nan], [0.9, 0.3, np.nan, np.nan]])
    for index in range(2):
        columns = {"miou": road_ious[index], "iou/road": road_ious[index], "iou/car": car_ious[index]}
        changes = {"scores": {"test": {"standard": {"miou": 0.1 * index}}}}
        overrides = ["task=multiclass", "task.classes.names=[road,car]"]
        write_synthetic_run(f"outputs/{index}", overrides, {"test": columns}, {"epochs": index + 1}, changes)
    run_command("report")
    (row,) = read_table("experiments_multiclass_differences")
    # The car is in half of the images, so its centered differences of +0.4 and -0.4 count twice.
    contributions = (road_ious[1] - road_ious[0] + [0.8, -0.8, 0, 0]) / 2
    assert float(row["standard_error"]) == pytest.approx(2**0.5 * stats.sem(contributions))


def test_report_includes_output_of_score():
    for index in range(4):
        save_image(generate_mask(), f"masks/{index}.png")
        save_image(generate_mask(shift=index), f"=near/{index}.png")
        save_image(generate_mask(shift=8 + 3 * index), f"far/{index}.png")
    run_command(
        "score", "task=binary", "predictions=[=near,far]", "masks=masks", "resamples=100", "output=outputs/s.json"
    )
    Path("outputs/annotations.json").write_text("{not ours")
    run_command("report", "metrics=iou")
    image_rows = read_csv_rows("outputs/s.csv")
    near_ious, far_ious = np.reshape([float(row["standard/iou"]) for row in image_rows], (2, 4))
    (row,) = read_table("experiments_binary_differences")
    assert float(row["difference"]) == pytest.approx(far_ious.mean() - near_ious.mean())
    assert float(row["p_value"]) == pytest.approx(stats.ttest_rel(far_ious, near_ious).pvalue)


def test_report_includes_evaluation_and_scores_of_release_0_4_0():
    for name in ("evaluation", "scores"):
        shutil.copytree(FIXTURE_DIRECTORY / name, f"outputs/{name}")
    run_command("report")
    assert float(read_table("evaluations_shadow")[0]["ours"]) == pytest.approx(46.682, abs=1e-3)
    assert float(read_table("experiments_shadow")[0]["ours"]) == pytest.approx(49.525, abs=1e-3)
    Path("outputs/scores/scores.json").write_text(json.dumps(read_json("outputs/scores/scores.json"))[:-9])
    assert "outputs/scores/scores.json" in get_error_message("report")


def test_report_shows_stored_examples_that_differ_most():
    manifest = {
        "image_digests": ["1", "2"],
        "columns": {"image": [0, 0, 8, 16], "mask": [8, 0, 16, 16], "prediction": [16, 0, 24, 16]},
        "rows": {"test: image0": [0, 8], "test: image2": [8, 16]},
    }
    for epochs, (name, scores) in enumerate({"a": [0.5, 0.5, 0.5], "b": [0.6, 0.0, 0.1]}.items(), 1):
        write_experiment(name, [np.array(scores)], epochs=epochs, result_changes={"examples": manifest})
        gray_values = np.uint8([[10, 20, 30], [40, 50, 60]]) + 100 * (epochs - 1)
        Image.fromarray(gray_values.repeat(8, 0).repeat(8, 1)).save(f"outputs/{name}0/predictions.png")
    run_command("report")
    crops = HtmlDocument("outputs/report/index.html").decode_gallery_columns()
    actual = [crop.convert("L").getpixel((4, 4)) for crop in crops if crop.size == (8, 8)]
    assert actual == [40, 50, 60, 160, 10, 20, 30, 130]


def test_report_replaces_its_tables_without_ownership_records_and_keeps_user_file():
    write_experiment("a", [0.5], epochs=1)
    write_experiment("b", [0.6 + DIFFICULTIES**2], epochs=2)
    run_command("report")
    shutil.rmtree("outputs/report/.lowlevel_seg")
    run_command("report")
    path = Path("outputs/report/experiments_binary_images.csv")
    path.write_text("user data")
    assert path.name in get_error_message("report")
    shutil.rmtree("outputs/b0")
    run_command("report")
    assert [path.name for path in Path("outputs/report").glob("experiments_binary_*")] == [path.name]
    assert path.read_text() == "user data"
