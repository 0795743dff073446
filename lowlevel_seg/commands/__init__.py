"""One module per subcommand, whose `run_command` takes the validated config."""
