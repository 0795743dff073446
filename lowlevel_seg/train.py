"""Trains a model, tests it and leaves a run folder."""

from lowlevel_seg.cli.main import run_subcommand

if __name__ == "__main__":
    run_subcommand("train")
