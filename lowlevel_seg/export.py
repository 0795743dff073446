"""Writes a model as a self-contained ONNX file."""

from lowlevel_seg.cli.main import run_subcommand

if __name__ == "__main__":
    run_subcommand("export")
