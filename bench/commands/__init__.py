"""One module per subcommand: `python -m bench NAME …` calls `NAME.main(argv)` for the exit status."""
