"""Help, version and Hydra's information flags."""

import re
import subprocess
import sys

import pytest
import yaml

from lowlevel_seg import __version__
from lowlevel_seg.__main__ import main
from lowlevel_seg.cli.main import SUBCOMMAND_DESCRIPTIONS, SUBCOMMANDS
from tests.support.commands import run_command


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_subcommand_help_imports_neither_pydantic_nor_torch(subcommand):
    command = [sys.executable, "-X", "importtime", "-m", f"lowlevel_seg.{subcommand}", "--help"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert f"python -m lowlevel_seg.{subcommand} " in process.stdout
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert imported_modules & {"hydra", "pydantic", "torch"} == {"hydra"}


def test_main_help_describes_each_subcommand(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["lowlevel-seg", "--help"])
    main()
    assert dict(re.findall(r"^  (\w+) +(.+)$", capsys.readouterr().out, re.MULTILINE)) == SUBCOMMAND_DESCRIPTIONS


def test_main_prints_version(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["lowlevel-seg", "--version"])
    main()
    assert capsys.readouterr().out == f"{__version__}\n"


def test_main_rejects_unknown_subcommand(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["lowlevel-seg", "fit"])
    with pytest.raises(SystemExit, match="error: fit "):
        main()


def test_run_subcommand_passes_flags_to_hydra(capsys):
    original_argv = sys.argv
    run_command("train", "--cfg", "job", "--package", "tuner", "--resolve", "task=shadow", "r=8")
    assert yaml.safe_load(capsys.readouterr().out)["r"] == 8
    assert sys.argv is original_argv
