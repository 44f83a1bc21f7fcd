"""`python -m bench`: runs suites, or hands over to a subcommand."""

import sys
from collections.abc import Sequence
from importlib import import_module

from vkiln.bench.commands import INTERRUPTED
from vkiln.bench.core.discovery import command_names
from vkiln.runtime.errors import Error


def main(argv: Sequence[str]) -> int:
    arguments = list(argv)
    command = arguments.pop(0) if arguments and arguments[0] in command_names() else "_run"
    try:
        return int(import_module(f"vkiln.bench.commands.{command}").main(arguments))
    except Error as error:
        print(f"vkiln: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return INTERRUPTED
