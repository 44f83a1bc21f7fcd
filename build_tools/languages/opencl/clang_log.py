"""Gets the list of included files, and only the useful warnings, from the clang inside clspv.

clspv cannot write a dependency file, and it turns on every warning that clang has. So it is given a small
main file, whose pragmas choose the warnings, include the source, and then list each file that was entered.
"""

import posixpath
import re

from vkiln.build_tools.recipe import Defines
from vkiln.build_tools.sources import UNKNOWN, Inputs, Sources, header_names, header_names_in

MAIN_NAME = "vkiln-main.cl"
WARNINGS = [
    "all",
    "#warnings",
    "array-bounds",
    "constant-conversion",
    "division-by-zero",
    "excess-initializers",
    "ignored-pragmas",
    "incompatible-pointer-types-discards-qualifiers",
    "literal-conversion",
    "macro-redefined",
    "shift-count-overflow",
]
ERRORS = [
    "implicit-function-declaration",
    "implicit-int",
    "incompatible-pointer-types",
    "int-conversion",
    "return-mismatch",
]
FILE_ENTERED = re.compile(r"(?m)^(?:\./)?(dir\d+/.*|/.*):\d+:\d+: note: file entered ")
OUR_LINES = re.compile(
    rf"(?m)^(?:(?:In file included from )?{MAIN_NAME}:.*(?::|listing)|note: .* in local locations.*"
    r"|.*: note: file entered .*|\d+ .* generated\.)\n(?: +\d* *\|.*\n)*"
)


def main_file(source: str, flags: tuple[str, ...]) -> str:
    level = "ignored" if "-w" in flags else "error" if {"-Werror", "--Werror"} & set(flags) else "warning"

    def treat(level: str, *groups: str) -> list[str]:
        return [f'#pragma clang diagnostic {level} "-W{group}"' for group in groups]

    lines = [
        *treat("ignored", "everything"),
        *treat("error", *ERRORS),
        *treat(level, *WARNINGS),
        *treat("ignored", "unused"),  # what one variant leaves unused, another needs
        f'#include "{source}"',
        *treat("warning", "#pragma-messages"),
        '#pragma message "listing"',  # clspv shows its log only if that has a warning
        "#pragma clang __debug sloc_usage 1000000",
    ]
    return "\n".join([*lines, ""])


def messages(log: str, sources: Sources) -> str:
    return sources.with_real_paths(OUR_LINES.sub("", log)).strip()


def inputs(log: str, defines: Defines, sources: Sources) -> Inputs:
    """The files that were read, and the places where a new file could take over from one of them."""
    entered = set(FILE_ENTERED.findall(log))
    if sources.main not in entered:
        return _guess_inputs(defines, sources)
    folders = {*sources.folders, *map(posixpath.dirname, entered)}
    names = header_names_in(defines.values())
    for file in entered:
        names |= header_names(sources.read(file) or b"")
        names |= {file.removeprefix(f"{folder}/") for folder in folders if file.startswith(f"{folder}/")}
    places = {posixpath.join(folder, name) for folder in folders for name in names}
    # clang lists a file once, even if it was reached under two names.
    real = {sources.locate(file).resolve() for file in entered}
    aliases = {p for p in places if sources.read(p) is not None and sources.locate(p).resolve() in real}
    return sources.inputs(entered | aliases, places)


def _guess_inputs(defines: Defines, sources: Sources) -> Inputs:
    """For a clspv too old to list its files: every place that any #include could lead to."""
    names = header_names_in(defines.values())
    places, visited, pending = set(), set(), [sources.main]
    while pending:
        places.add(file := pending.pop())
        if (text := sources.read(file)) is None or (real := sources.locate(file).resolve()) in visited:
            continue
        visited.add(real)
        for macro in re.findall(rb"(?m)^\s*#\s*include\s+(\w+)", text):
            if not defines.get(macro.decode(), "").startswith(('"', "<")):
                return UNKNOWN
        for name in sorted(names | header_names(text)):
            pending += sources.candidates(name, file)
    return sources.inputs(places)
