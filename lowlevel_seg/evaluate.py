"""Scores a trained model on test sets."""

from lowlevel_seg.cli.command import run_command

if __name__ == "__main__":
    run_command("evaluate")
