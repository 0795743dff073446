"""Entry point of `python -m lowlevel_seg.serve`."""

from lowlevel_seg.cli.main import run_subcommand

if __name__ == "__main__":
    run_subcommand("serve")
