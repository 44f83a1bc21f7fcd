"""Slang's diagnostics, rewritten as `file:line:column: error: text` with the user's paths."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.languages.slang.files import Files

UNKNOWN_PRAGMA = "E15601"
ARGUMENTS = [
    "-enable-machine-readable-diagnostics",
    "-warnings-disable",
    "31106,31107",  # a buffer among an entry point's parameters gets a binding of its own
    "-Wno-39001",  # bindings overlap: vkiln moves them apart, or refuses them
    "-Wno-39029",  # a register has no Vulkan binding: its number serves
    "-Wno-41012",  # the profile lacks a capability: it names only the SPIR-V version
    f"-W{UNKNOWN_PRAGMA[1:]}",  # `check_pragmas` needs it
]
ROW = re.compile(r"(E\d*)\t([\w -]+)\t([^\t]*)\t(\d+)\t(\d+)\t\d+\t\d+\t(.*)")


class Message(NamedTuple):
    code: str
    severity: str
    path: str
    line: int
    column: int
    text: str


def parse(log: str) -> list[Message]:
    """A message is a row with a title, rows of "span" with the details, and any further lines of text."""
    found: list[Message] = []
    has_details = False
    for line in filter(None, log.split("\n")):
        row = ROW.fullmatch(line)
        if not found or (row and "span" not in row[2]):
            fields = (row[1], row[2], row[3], int(row[4]), int(row[5]), row[6]) if row else None
            found.append(Message(*fields or ("", "error", "", 0, 0, line)))
            has_details = False
        elif text := row[6] if row else line:
            kept = f"{found[-1].text} " if has_details or not row else ""
            found[-1], has_details = found[-1]._replace(text=kept + text), True
    return list(dict.fromkeys(found))


def describe(log: str, files: Files) -> str:
    return "\n".join(_lines(parse(log), files))


def check_pragmas(log: str, files: Files, matrix_layout: str) -> None:
    """Slang ignores `#pragma pack_matrix` with a warning, and every matrix would be read transposed."""
    for message in parse(log):
        if message.code == UNKNOWN_PRAGMA and "pack_matrix" in message.text:
            line = b"".join((files.read(message.path) or b"").split(b"\n")[message.line - 1 : message.line])
            if f"{matrix_layout}_major".encode() not in line.partition(b")")[0]:
                other = "row" if matrix_layout == "column" else "column"
                text = (
                    f"Slang ignores #pragma pack_matrix. Declare each matrix {other}_major, or set "
                    f'flags = ["-matrix-layout-{other}-major"] in the manifest.'
                )
                raise CompileError(
                    next(_lines([message._replace(code="", severity="error", text=text)], files))
                )


def _lines(messages: list[Message], files: Files) -> Iterator[str]:
    source = files.sources.locate(files.sources.main)
    for code, severity, path, line, column, text in messages:
        place = f"{path}:{line}:{column}" if line and path != "command line" else source
        yield files.with_real_paths(f"{place}: {severity}: {text}{f' [{code[1:]}]' if code[1:] else ''}")
