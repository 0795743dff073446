"""Sets finished runs beside the paper's tables."""

from lowlevel_seg.cli.main import run_subcommand

if __name__ == "__main__":
    run_subcommand("report")
