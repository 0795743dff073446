"""`lowlevel-seg SUBCOMMAND key=value ...`, equivalent to `python -m lowlevel_seg.SUBCOMMAND key=value ...`."""

import sys

from lowlevel_seg import __version__
from lowlevel_seg.cli.main import SUBCOMMAND_DESCRIPTIONS, SUBCOMMANDS, run_subcommand


def _format_usage() -> str:
    descriptions = [f"  {name:<10}{description}" for name, description in SUBCOMMAND_DESCRIPTIONS.items()]
    header = "usage: lowlevel-seg SUBCOMMAND key=value ..."
    footer = "Run lowlevel-seg SUBCOMMAND --help for its keys."
    return "\n".join([header, "", *descriptions, "", footer])


def main() -> None:
    """Run the subcommand that `sys.argv` names, or print the usage or the version."""
    subcommand, *arguments = sys.argv[1:] or [""]
    if subcommand in SUBCOMMANDS:
        run_subcommand(subcommand, arguments)
    elif subcommand in ("-h", "--help"):
        print(_format_usage())
    elif subcommand == "--version":
        print(__version__)
    elif subcommand:
        sys.exit(f"error: {subcommand} is not a subcommand.\n{_format_usage()}")
    else:
        sys.exit(_format_usage())


if __name__ == "__main__":
    main()
