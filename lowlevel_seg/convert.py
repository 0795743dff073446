"""Turns a checkpoint of the EVP authors into our model file."""

from lowlevel_seg.cli.main import run_subcommand

if __name__ == "__main__":
    run_subcommand("convert")
