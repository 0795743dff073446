"""Reports what data was found, and what is wrong with it."""

from lowlevel_seg.cli.main import run_subcommand

if __name__ == "__main__":
    run_subcommand("check")
