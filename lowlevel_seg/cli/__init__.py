"""The command line: argument dispatch, process setup and error output. Nothing here imports torch."""
