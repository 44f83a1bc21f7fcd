"""One module per subcommand: `python -m bench NAME …` calls `NAME.main(argv)` for the exit status.

_run.py is the default, which measures suites.
"""

INTERRUPTED = 130
