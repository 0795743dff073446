"""Writes a model's map for each photo."""

from lowlevel_seg.cli.main import run_subcommand

if __name__ == "__main__":
    run_subcommand("predict")
