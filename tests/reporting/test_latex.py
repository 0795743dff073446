"""The LaTeX tables: how they are split, and that they compile."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hydra import initialize_config_dir
from hypothesis import given, settings
from hypothesis import strategies as st

from lowlevel_seg.config.presets import CONFIG_DIRECTORY, load_preset
from lowlevel_seg.reporting.latex import render_latex
from lowlevel_seg.reporting.latex_text import escape_latex
from lowlevel_seg.reporting.table import ColumnHeading, Table, TableCell, TableRow
from lowlevel_seg.sweeps.plan import job_to_arguments, plan_jobs
from tests.support.commands import read_csv_rows, run_command
from tests.support.reports import compile_latex, write_synthetic_run

NAMES = [
    "基线 модель",
    "café Łódź ąę \u03b1=0.5",
    "طريقة 🙂",
    r"[a]_b & 5% $x$ #1 ~^ \input{y} !` \"--",
    "a\x00\u202eb",
]
requires_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def build_table(labels, column_count):
    headings = [ColumnHeading(f"set{index // 4}", "F") for index in range(column_count)]
    rows = [
        TableRow([label], [TableCell(f"{row}.{column}0 ± 0.001") for column in range(column_count)])
        for row, label in enumerate(labels)
    ]
    return Table("name", "Title", "Note.", ["Experiment"], headings, rows)


def assert_fits_pages(log):
    assert not re.findall(r"Float too large.*|Overfull \\[hv]box.*|Missing character.*", log)


@settings(max_examples=20)
@given(st.integers(1, 150), st.integers(1, 30))
def test_render_latex_shows_each_cell_once_in_floats_of_limited_size(row_count, column_count):
    latex = render_latex(build_table(["label"] * row_count, column_count))
    expected = [f"{row}.{column}0" for row in range(row_count) for column in range(column_count)]
    assert sorted(re.findall(r"(\d+\.\d+)\{\\tiny", latex)) == sorted(expected)
    floats = latex.split(r"\begin{table*}")[1:]
    assert max(text.count("label &") for text in floats) <= 45
    assert set(re.findall(r"multicolumn\{(\d+)\}", latex)) <= {"4", str(column_count % 4)}  # No dataset is split.
    assert latex.count(r"\addtocounter{table}{-1}") == len(floats) - 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cafe\u0301 \u03b1", r"caf\'{e} $\alpha$"),
        ("基线 1", r"\ifdefined\Umathcode 基线\else {[}U+57FA 7EBF]\fi{} 1"),
        ("a\x00", "a{[}U+0000]"),
    ],
)
def test_escape_latex_handles_non_ascii_text(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.slow
@requires_pdflatex
@pytest.mark.parametrize("class_options", ["", "twocolumn"])
def test_long_table_with_any_characters_compiles(class_options):
    characters = "".join(map(chr, range(0x500)))
    labels = [*NAMES, *(characters[start : start + 4] + "x" for start in range(0, len(characters), 4))]
    table = build_table(labels * 4, 20)
    table.title = table.note = " ".join(NAMES)
    Path("table.tex").write_text(render_latex(table), "utf-8")
    assert_fits_pages(compile_latex(["table.tex"], class_options=class_options))


@pytest.mark.slow
@requires_pdflatex
def test_every_table_of_paper_sweep_compiles():
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        jobs = plan_jobs(["paper"], [])
    rng = np.random.default_rng(0)
    for index, job in enumerate(jobs):
        task = load_preset("task", job["task"])
        for seed in range(3):
            image_scores = {name: {metric: rng.random(6) for metric in task["metrics"]} for name in task["test_sets"]}
            changes = {"seed": seed, "batch_size": 2, "name": NAMES[index] if index < len(NAMES) - 1 else None}
            write_synthetic_run(f"outputs/{index}-{seed}", job_to_arguments(job), image_scores, changes)
    run_command("report", "baseline=tuner=vpt backbone=vit_b")
    assert len({row["runs"] for row in read_csv_rows("outputs/report/runs_camouflage.csv")}) == 36
    paths = sorted(Path("outputs/report").glob("*.tex"))
    assert len([path for path in paths if path.name.startswith("table")]) == 11
    assert_fits_pages(compile_latex(paths))
