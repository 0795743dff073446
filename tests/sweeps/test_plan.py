"""The jobs that a sweep expands to."""

import shlex
from pathlib import Path

import pytest

from lowlevel_seg.published.tables import load_tables
from tests.support import configs
from tests.support.commands import get_error_message, run_command


@pytest.fixture
def list_jobs(capsys):
    """Return a function that performs a dry run, and returns the overrides of each job."""

    def run_dry_run(*arguments):
        run_command("train", "-m", *arguments, "dry_run=true")
        assert not Path("outputs").exists()
        return [shlex.split(line) for line in capsys.readouterr().out.splitlines()]

    return run_dry_run


def test_paper_sweep_has_145_distinct_jobs(list_jobs):
    jobs = list_jobs("sweep=paper")
    assert len(jobs) == len({frozenset(job) for job in jobs}) == 145
    expected_overrides = set()
    for table in load_tables().values():
        expected_overrides.update(f"{table.overrides} {row.overrides}".strip() for row in table.runnable_rows)
    assert sorted(" ".join(job[1:]) for job in jobs if job[0] == "task=forgery") == sorted(expected_overrides)
    assert [job for job in jobs if "task=shadow_sbu" in job] == [["task=shadow_sbu"]]


def test_recipe_override_preserves_tuner_of_each_row(list_jobs):
    def list_tuners(*arguments):
        return [
            configs.compose_raw_train_config(*job).tuner
            for job in list_jobs("sweep=table6", "task=defocus", *arguments)
        ]

    assert list_tuners("recipe=strong") == list_tuners()
    assert len(list_jobs("sweep=table9", "task=defocus", "recipe=strong", "r=4,16")) == 2


@pytest.mark.parametrize(
    ("arguments", "expected_count"),
    [
        ("sweep=main", 5),
        ("sweep=table6", 24),
        ("sweep=table7", 24),
        ("sweep=table8", 16),
        ("sweep=table9", 28),
        ("sweep=table10", 20),
        ("sweep=tableB11", 20),
        ("sweep=tableB12", 48),
        ("sweep=table6,table9", 44),
        ("sweep=paper seed=0,1,2", 435),
        ("sweep=paper task=defocus backbone=dinov2_s epochs=3", 36),
        ("sweep=table6 task=shadow,forgery tuner=evp", 4),
        ("sweep=table9 r=4,16 seed=range(2)", 16),
        ("sweep=tableB12 task=defocus tuner.cue=highpass", 5),
        ("sweep=main tuner=lora,vpt", 10),
        ("task=shadow,forgery r=4,16,4", 4),
        ("task=glob(shadow*) tuner.tuned_stages=[1],[1,2]", 4),
        ("task=defocus backbone=vit_b,dinov2_s backbone.taps=[0]", 2),
    ],
)
def test_sweep_expands_to_expected_job_count(list_jobs, arguments, expected_count):
    assert len(list_jobs(*arguments.split())) == expected_count


def test_sweep_applies_overrides_to_every_job(list_jobs):
    jobs = list_jobs("sweep=table10", "task=defocus", "backbone=dinov2_s", "data_root=my data (1),é=x")
    assert all({"backbone=dinov2_s", "backbone.taps=[0]"} <= set(job) for job in jobs)
    assert {job[-1] for job in jobs} == {"data_root='my data (1)'", "data_root='é=x'"}


@pytest.mark.parametrize(
    ("arguments", "expected_fragments"),
    [
        ("sweep=table11", ["sweep=table11", "main, table6", "sweep=tableB11?"]),
        ("-m sweep=table9 r=4,5", ["sweep=table9", "r=5"]),
        ("-m sweep=table6 tuner=lora", ["sweep=table6", "tuner=lora"]),
        ("-m sweep=table6 tuner=evpp", ["tuner=evpp", "tuner=evp?"]),
        ("-m sweep=table9 task=rain", ["sweep=table9", "task=rain"]),
        ("-m task=defocus lr=interval(0,1)", ["lr=interval(0,1)"]),
        ("-m task=defocus seed=range(1000000000)", ["100,000"]),
        ("-m task=defocus parallel=0", ["parallel=0"]),
        ("-m task=defocus trainer.devices=[0,1]", ["trainer.devices=[0,1]", "CUDA_VISIBLE_DEVICES"]),
        ("-m task=defocus hydra/sweeper=optuna", ["hydra/sweeper=optuna"]),
        ("-m task=defocus hydra/launcher=ray", ["hydra/launcher/ray"]),
        ("-m task=defocus hydra/launcher=submitit_slurm parallel=2", ["submitit_slurm", "parallel"]),
        ("-m task=defocus seed=range(3,0)", ["seed=range(3,0)"]),
        ("sweep=table9 ++r=8", ["++r"]),
        ("sweep=paper epohcs=3 dry_run=true", ["epohcs", "epochs?"]),
        ("sweep=table9 tuner=vpt dry_run=true", ["r=64"]),
        ("-m defocus", ["key=value"]),
    ],
)
def test_sweep_rejects_invalid_arguments(arguments, expected_fragments):
    message = get_error_message("train", *arguments.split())
    for fragment in expected_fragments:
        assert fragment in message
    assert not Path("outputs").exists()
