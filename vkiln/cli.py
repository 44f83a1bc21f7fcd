"""The `vkiln` command."""

import argparse
import sys
from pathlib import Path

from vkiln.runtime import paths
from vkiln.runtime.errors import Error


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="vkiln")
    parser.add_argument("command", choices=["build"])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("-o", type=Path)
    parser.add_argument("-j")
    parser.add_argument("--only")
    args = parser.parse_args(argv)
    from vkiln.build_tools.builder import Build
    from vkiln.build_tools.options import Options

    try:
        output = args.o or (Path("build/shaders") if args.folder else paths.builtin_output())
        options = Options.parse({"jobs": args.j, "kernels": args.only})
        summary = Build([args.folder or paths.KERNEL_SOURCES], output, options).run()
    except Error as error:
        print(f"vkiln: {error}", file=sys.stderr)
        return error.exit_status
    print(summary)
    return 1 if summary.failed else 0
