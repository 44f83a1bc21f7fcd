"""`python -m bench`: runs suites, or hands over to a subcommand."""

import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from vkiln.bench import commands
from vkiln.runtime.errors import Error

INTERRUPTED = 130


def main(argv: Sequence[str]) -> int:
    module, arguments = "vkiln.bench.run", list(argv)
    if arguments and arguments[0] in (each.name for each in pkgutil.iter_modules(commands.__path__)):
        module = f"{commands.__name__}.{arguments.pop(0)}"
    try:
        return int(import_module(module).main(arguments))
    except Error as error:
        print(f"vkiln: {error}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        return INTERRUPTED
