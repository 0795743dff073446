"""The report command, on copies of one trained run whose config and result are rewritten."""

import base64
import cProfile
import json
import os
import pstats
import re
import shutil
import statistics
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import yaml
from matplotlib.figure import Figure
from omegaconf import OmegaConf
from PIL import Image

from lowlevel_seg.data.departures import DataDeparture
from lowlevel_seg.published.tables import load_tables
from lowlevel_seg.reporting import method_comparisons
from tests.support import configs
from tests.support.commands import get_error_message, read_csv_rows, read_json, run_command, run_training
from tests.support.format_1 import FIXTURE_DIRECTORY
from tests.support.images import write_cuhk
from tests.support.reports import HtmlDocument

MISSING_TEST_SET = DataDeparture("dut", "test", "not found")
INCOMPLETE_TRAINING_SET = DataDeparture("cuhk", "train", "2 pairs where 604 were published")
RECORD_KEYS = ("departure_records", "examples")  # releases 0.4.0 and 0.5.0 did not write these


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    write_cuhk(directory)
    run_training(directory / "run", "task=defocus", f"data_root={directory}")
    return directory / "run"


@pytest.fixture
def write_run(trained_run, stub_plot):
    """A function that writes outputs/NAME as if the paper's config with `overrides` had scored `f_beta` on CUHK."""

    def write_run(name, f_beta, *overrides, departures=(MISSING_TEST_SET,), data_digest="original", day=1):
        directory = Path(shutil.copytree(trained_run, f"outputs/{name}"))
        config = OmegaConf.to_container(
            configs.compose_raw_train_config(*overrides, "label=x", "overrides=[]"), resolve=True
        )
        (directory / "config.yaml").write_text(yaml.safe_dump({"format_version": 1, "identity": name} | config))
        result = read_json(directory / "result.json") | serialize_departures(departures)
        result["backbone"]["weights"] = config["backbone"]["weights"] or config["backbone"]["hub"]
        result["data_digest"] = data_digest
        result["finished_at"] = f"2025-01-{day:02}T12:00:00+00:00"
        result["scores"]["cuhk"]["paper"]["f_beta"] = f_beta
        (directory / "result.json").write_text(json.dumps(result))
        return directory

    return write_run


def serialize_departures(departures):
    return {
        "departures": [str(departure) for departure in departures],
        "departure_records": [departure._asdict() for departure in departures],
    }


def edit_result(directory, removed_keys=(), **changes):
    result = read_json(directory / "result.json") | changes
    for key in removed_keys:
        result.pop(key, None)
    (directory / "result.json").write_text(json.dumps(result))


def read_record(table_name, method, dataset="cuhk", metric="f_beta"):
    rows = read_csv_rows(f"outputs/report/{table_name}.csv")
    return next(row for row in rows if (row["method"], row["dataset"], row["metric"]) == (method, dataset, metric))


def read_report_file(name):
    return Path("outputs/report", name).read_text()


def test_report_aggregates_seeds_and_leaves_other_cells_empty(write_run):
    scores = [0.91, 0.92, 0.96]
    for seed, score in enumerate(scores):
        write_run(f"seed{seed}", score, "r=16", f"seed={seed}", f"workers={seed}")
    run_command("report")

    mean = statistics.mean(scores)
    expected = {
        "paper": 0.924,
        "ours": mean,
        "deviation": statistics.stdev(scores),
        "seeds": 3,
        "difference": mean - 0.924,
    }
    for table_name in ("table6", "table9"):
        record = read_record(table_name, "EVP r=16")
        assert {key: float(record[key]) for key in expected} == pytest.approx(expected)
        assert record["departures"] == ""
        assert read_record(table_name, "EVP r=16", "istd", "ber")["ours"] == ""
        assert read_record(table_name, "EVP r=4")["ours"] == ""
    assert read_record("table6", "VPT-Deep")["paper"] == "0.913"
    markdown = read_report_file("table9.md")
    assert "| 0.930 ± 0.026 (3) |" in markdown
    assert "| +0.006 |" in markdown
    assert "†" not in markdown
    assert r"& 0.930{\tiny$\pm$0.026 (3)} &" in read_report_file("table9.tex")

    expected_names = {"index.html", ".lowlevel_seg"}
    for table_name in ("table6", "table9", "experiments_defocus", "runs_defocus"):
        expected_names |= {f"{table_name}.md", f"{table_name}.tex", f"{table_name}.csv"}
    assert {path.name for path in Path("outputs/report").iterdir()} == expected_names


def test_report_marks_departures_in_every_format(write_run):
    write_run("run", 0.9, "size=224", "lr=1e-3", departures=[MISSING_TEST_SET, INCOMPLETE_TRAINING_SET])
    run_command("report")
    expected = "size=224; lr=0.001; cuhk (train): 2 pairs where 604 were published"
    assert read_record("table2", "EVP")["departures"] == expected
    marked_values = {
        "table2.md": "0.900 †1",
        "table2.tex": r"0.900\textsuperscript{\dag{}1}",
        "index.html": '0.900<sup class="marked">†1</sup>',
    }
    for file_name, marked_value in marked_values.items():
        assert marked_value in read_report_file(file_name)
        assert expected in read_report_file(file_name)
    for table_name in ("experiments_defocus", "runs_defocus"):
        assert "†" not in read_report_file(f"{table_name}.md")


def test_report_writes_paper_tables_only_for_matching_runs_unless_requested(write_run):
    write_run("run", 0.9, "tuner=lora")
    run_command("report", "paper_tables=true")
    assert {path.stem for path in Path("outputs/report").glob("table*.csv")} == set(load_tables())
    run_command("report")
    assert not list(Path("outputs/report").glob("table*"))
    write_run("evp", 0.9)
    run_command("report", "paper_tables=false")
    assert not list(Path("outputs/report").glob("table*"))
    run_command("report")
    html = read_report_file("index.html")
    assert html.index('id="experiments_defocus"') < html.index('id="table2"')


def test_report_selects_experiment_by_departures_not_by_score(write_run):
    write_run("a", 0.99, "epochs=100")
    write_run("b", 0.99, departures=[INCOMPLETE_TRAINING_SET])
    write_run("c", 0.80)
    write_run("d", 0.80)  # a copy must not count as a second seed
    write_run("e", 0.70, *load_tables()["table10"].overrides.split(), "r=32")
    write_run("f", 0.60, "tuner=lora")
    run_command("report")
    assert [read_record("table6", "EVP r=4")[key] for key in ("ours", "seeds", "departures")] == ["0.8", "1", ""]
    assert [read_record("table10", "EVP")[key] for key in ("ours", "departures")] == ["0.7", ""]
    assert read_record("table9", "EVP r=32")["ours"] == ""
    assert "first block" in read_report_file("table10.md")
    records_by_run = {Path(row["runs"]).name: row for row in read_csv_rows("outputs/report/runs_defocus.csv")}
    assert sorted(records_by_run) == list("abcdef")
    assert records_by_run["f"]["tuner"] == "lora"
    assert records_by_run["b"]["departures"] == str(INCOMPLETE_TRAINING_SET)


def test_report_prefers_precision_departure_to_any_other(write_run):
    write_run("a", 0.99, "epochs=100")
    write_run("b", 0.8, "trainer.precision=bf16-mixed")
    run_command("report")
    assert read_record("table2", "EVP")["runs"] == "outputs/b"


def test_report_prefers_later_run_on_changed_data(write_run):
    weights_override = "backbone.weights=/weights/mit_b4.pth"
    for seed in (0, 1):
        write_run(f"a{seed}", 0.99, f"seed={seed}", weights_override)
    write_run("b", 0.8, weights_override, data_digest="corrected", day=2)
    os.utime("outputs/b/result.json", (0, 0))  # Copying can reorder modification times.
    run_command("report")
    assert [read_record("table2", "EVP")[key] for key in ("ours", "departures")] == ["0.8", ""]


def test_report_orders_runs_without_finish_time_by_wandb_directory(write_run):
    for name, score, start_time in (("a", 0.99, "20250101_120000"), ("b", 0.8, "20250102_120000")):
        directory = write_run(name, score, data_digest=name)
        edit_result(directory, removed_keys=["finished_at"])
        (directory / f"wandb/offline-run-{start_time}-0123456789abcdef").mkdir(parents=True)
    os.utime("outputs/b/result.json", (0, 0))
    run_command("report")
    assert read_record("table2", "EVP")["ours"] == "0.8"


def test_train_records_row_of_each_example(trained_run):
    rows = read_json(trained_run / "result.json")["examples"]["rows"]
    assert list(rows) == [f"cuhk: {row['image']}" for row in read_csv_rows(trained_run / "per_image.csv")]
    (_, first_bottom), (second_top, second_bottom) = rows.values()
    column_bottom = read_json(trained_run / "result.json")["examples"]["columns"]["image"][3]
    assert (first_bottom, second_bottom) == (second_top, column_bottom)


def test_train_records_finish_time(trained_run):
    result_path = trained_run / "result.json"
    finish_time = datetime.fromisoformat(read_json(result_path)["finished_at"])
    assert finish_time.timestamp() == pytest.approx(result_path.stat().st_mtime, abs=60)


def test_report_groups_migrated_and_current_runs_as_seeds(write_run):
    departures = [MISSING_TEST_SET, INCOMPLETE_TRAINING_SET]
    edit_result(write_run("migrated", 0.8, "seed=0", departures=departures), removed_keys=RECORD_KEYS)
    write_run("current", 0.9, "seed=1", departures=departures)
    run_command("report")
    record = read_record("table2", "EVP")
    assert record["runs"] == "outputs/migrated; outputs/current"
    assert record["departures"] == str(INCOMPLETE_TRAINING_SET)


def test_report_is_equal_for_migrated_and_current_results(write_run):
    directories = [write_run("a", 0.8, departures=[INCOMPLETE_TRAINING_SET]), write_run("b", 0.9, "tuner=lora")]
    run_command("report", "output=current")
    for directory in directories:
        # Earlier releases wrote three columns, and no legend.
        _, _, right, bottom = read_json(directory / "result.json")["examples"]["columns"]["prediction"]
        Image.open(directory / "predictions.png").crop((0, 0, right + 6, bottom)).save(directory / "predictions.png")
        edit_result(directory, removed_keys=RECORD_KEYS)
    run_command("report", "output=migrated")
    for path in Path("current").glob("[!.]*"):
        assert Path("migrated", path.name).read_bytes() == path.read_bytes(), path.name


def test_report_builds_galleries_from_manifest(write_run):
    # The boxes have distinct widths and are not in the default order. Only the digests may decide what is joined.
    boxes = {"image": [48, 0, 72, 8], "mask": [16, 0, 48, 8], "prediction": [0, 0, 16, 8]}
    runs = [("a", ["1", "2"], 40), ("b", ["1", "3"], 40), ("c", ["1", "2"], 200)]
    for name, image_digests, gray_value in runs:
        directory = write_run(name, 0.9, data_digest=name)
        edit_result(directory, examples={"image_digests": image_digests, "columns": boxes})
        Image.new("L", (72, 8), gray_value).save(directory / "predictions.png")
    run_command("report")
    columns = HtmlDocument("outputs/report/index.html").decode_gallery_columns()
    actual = [(column.width, column.convert("L").getpixel((0, 0))) for column in columns]
    expected_galleries = [[(24, 40), (32, 40), (16, 40), (16, 200)], [(24, 40), (32, 40), (16, 40)]]
    assert actual == expected_galleries[0] + expected_galleries[1]


def test_report_call_count_is_linear_in_experiment_count(trained_run, monkeypatch):
    """Each run has distinct data, departures and images, which is the worst case of every step."""
    monkeypatch.setattr(Figure, "savefig", lambda *args, **kwargs: None)
    monkeypatch.setattr(method_comparisons, "_MAX_PLOTTED_METHOD_COUNT", 2)
    result = read_json(trained_run / "result.json")
    result.pop("examples", None)
    image_grids = np.random.default_rng(0).integers(256, size=(7, 4, 696, 3), dtype=np.uint8)

    def count_calls(run_count):
        for index in range(run_count):
            directory = Path(f"runs{run_count}/{index}")
            directory.mkdir(parents=True)
            shutil.copy(trained_run / "config.yaml", directory)
            shutil.copy(trained_run / "per_image.csv", directory)
            departures = serialize_departures([DataDeparture("cuhk", "train", f"{index} pairs")])
            (directory / "result.json").write_text(json.dumps(result | departures | {"data_digest": str(index)}))
            Image.fromarray(image_grids[index]).save(directory / "predictions.png")
        with cProfile.Profile() as profile:
            run_command("report", f"runs=runs{run_count}", f"baseline=runs{run_count}/0")
        call_count = 0
        for (file_name, *_), (_, function_call_count, *_) in pstats.Stats(profile).stats.items():
            if "lowlevel_seg/reporting" in file_name:
                call_count += function_call_count
        return call_count

    count_calls(2)  # fills the caches
    small_count, medium_count, large_count = map(count_calls, (3, 5, 7))
    assert large_count - medium_count == medium_count - small_count > 0


def test_report_contains_no_absolute_path(write_run, tmp_path):
    home = tmp_path / "home" / "alice"
    write_run("binary", 0.9, f"init={home}/first/model.safetensors", f"negatives=../{tmp_path.name}/home/alice/clean")
    (write_run("unfinished", 0.9) / "result.json").unlink()
    shutil.copytree(FIXTURE_DIRECTORY / "runs/u2pl_finished", "outputs/rain")
    config = yaml.safe_load(Path("outputs/rain/config.yaml").read_text())
    Path("outputs/rain/config.yaml").write_text(yaml.safe_dump(config | {"unlabelled": f"{home}/video"}))
    evaluation = read_json(FIXTURE_DIRECTORY / "evaluation/result.json")
    evaluation["model"] = f"{home}/second"
    evaluation["refine"] = {"weights": f"{home}/sam.pth"}
    evaluation["ablation"] = {"test": {"base": evaluation["scores"]["test"]}}
    Path("outputs/refined").mkdir()
    Path("outputs/refined/result.json").write_text(json.dumps(evaluation))
    Path("outputs/refined/refinement.png").touch()

    run_command("report", f"runs={tmp_path}/outputs")
    assert read_record("table2", "EVP")["departures"] == "init=first/model.safetensors; negatives=clean"
    assert read_record("table2", "EVP")["runs"] == "outputs/binary"
    text = HtmlDocument("outputs/report/index.html").text
    assert "unlabelled=video" in read_report_file("runs_rain.csv")
    for expected in ("second", "sam.pth", "outputs/unfinished"):
        assert expected in text
    for path in Path("outputs/report").glob("[!.]*"):
        assert not re.search(rf"/alice/|{tmp_path.parts[-2]}", path.read_text()), path


def test_report_removes_only_unedited_stale_tables(trained_run, stub_plot):
    for name in ("binary", "u2pl"):
        shutil.copytree(FIXTURE_DIRECTORY / f"runs/{name}_finished", f"outputs/{name}")
    run_command("report")
    shutil.rmtree("outputs/u2pl")
    Path("outputs/report/runs_rain.md").write_text("edited")
    Path("outputs/report/runs_other.csv").write_text("user data")
    run_command("report")
    assert [path.name for path in Path("outputs/report").glob("runs_rain.*")] == ["runs_rain.md"]
    assert read_report_file("runs_other.csv") == "user data"

    shutil.copytree(trained_run, "outputs/defocus")
    Path("outputs/report/runs_defocus.tex").write_text("user data")
    assert "runs_defocus.tex" in get_error_message("report")
    assert read_report_file("runs_defocus.tex") == "user data"


def test_report_is_self_contained_and_escapes_names(trained_run):
    name = r"=<script>a_b & 5% $x$ | \input{y} *z*"
    shutil.copytree(trained_run, Path("runs", name))
    shutil.copytree(trained_run, "runs/nested/second")
    shutil.copytree(trained_run, "runs/unfinished", ignore=shutil.ignore_patterns("result.json"))
    run_command("report", "runs=runs", "output=out")

    document = HtmlDocument("out/index.html")
    assert "script" not in document.tags
    assert name in document.text
    assert "runs/unfinished" in document.text
    assert all(url.startswith(("#", "data:")) for url in document.urls)
    plot_urls = [url for url in document.urls if url.startswith("data:image/svg+xml")]
    assert [b"<svg" in base64.b64decode(url.partition(",")[2]) for url in plot_urls] == [True, True]
    assert len(document.decode_gallery_columns()) == 4  # images, masks and the predictions of two runs

    latex_name = r"=\textless{}script\textgreater{}a\_b \& 5\% \$x\$ \textbar{} \textbackslash{}input\{y\} {*}z{*}"
    assert latex_name in Path("out/runs_defocus.tex").read_text()
    markdown_rows = [line for line in Path("out/runs_defocus.md").read_text().splitlines() if line.startswith("|")]
    separator_counts = {len(re.findall(r"(?<!\\)\|", row)) for row in markdown_rows}
    assert len(separator_counts) == 1
    assert "backbone=pvt_v2_b0" in read_csv_rows("out/runs_defocus.csv")[0]["departures"]


@pytest.mark.parametrize("runs", ["absent", "empty"])
def test_report_rejects_directory_without_runs(runs):
    Path("empty").mkdir()
    assert f"runs={runs}" in get_error_message("report", f"runs={runs}")


def test_report_keeps_existing_file_in_output_directory(trained_run):
    shutil.copytree(trained_run, "outputs/run")
    Path("table6.tex").write_text("user data")
    assert "table6.tex" in get_error_message("report", "output=.")
    assert Path("table6.tex").read_text() == "user data"


@pytest.mark.parametrize("file_name", ["config.yaml", "result.json", "predictions.png", "per_image.csv", "log.csv"])
def test_report_rejects_damaged_run_file(trained_run, file_name):
    shutil.copytree(trained_run, "outputs/run")
    Path("outputs/run", file_name).write_text("{\n{")
    assert f"outputs/run/{file_name}" in get_error_message("report")
