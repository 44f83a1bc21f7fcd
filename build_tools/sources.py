"""A kernel's source and headers, under names that do not depend on where they are.

A compiler sees `dir2/util.h` for `util.h` in the third folder of the search path. A compile's `Inputs` list
every file that it read or looked for. Its module is valid for any copy of the sources in which those match.
"""

import codecs
import hashlib
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from vkiln.build_tools.recipe import Recipe
from vkiln.runtime.spirv.binary import MAGIC

# Each input is a name and what was there: ABSENT, PRESENT (whatever its content), or its content's hash.
Inputs = tuple[tuple[str, str], ...]
ABSENT, PRESENT = "absent", "present"
THE_SOURCE = ""  # stands for the source in Inputs, so that renaming it changes nothing
UNKNOWN: Inputs = ((THE_SOURCE, "unknown"),)  # never satisfied, so compiled every time

# Anything that looks like a header's name: it may reach an #include through a macro.
HEADER_NAME = re.compile(rb'"([^"\n\0]{1,255})"|<([\w./+-]{1,255})>')
TEMPLATE_IMPORT = re.compile(rb"\{%[-+]?\s*(?:include|import|from|extends)\b.*")


def header_names(text: bytes) -> set[str]:
    """Every name that `text` might include, and some more."""
    lines = re.findall(rb"(?m)#\s*(?:include|define|if|elif)(?:.*\\\n)*.*", text)
    lines += [tag.replace(b"'", b'"') for tag in TEMPLATE_IMPORT.findall(text)]
    return {(a or b).decode(errors="replace") for line in lines for a, b in HEADER_NAME.findall(line)}


def header_names_in(defines: Iterable[str]) -> set[str]:
    return header_names("".join(f"#define {value}\n" for value in defines).encode())


def clean(data: bytes) -> bytes:
    """Undo what Windows editors add. Bytes are not decoded: a comment may be in any encoding."""
    return data if data.startswith(MAGIC) else data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


class Sources:
    """Reads each file once, so that what is hashed is what was compiled."""

    def __init__(self, recipe: Recipe, files: dict[Path, bytes | None] | None = None) -> None:
        """Several Sources may share their `files`, so that a header is in memory once."""
        self._files = {} if files is None else files
        self.folders = {f"dir{i}": folder for i, folder in enumerate(recipe.folders)}
        self.main = f"dir0/{recipe.source.name}"
        self._texts: dict[str, bytes | None] = {}
        self._states: dict[str, str] = {}

    def locate(self, name: str) -> Path:
        folder, _, rest = name.partition("/")
        return self.folders[folder] / rest.lstrip("/") if folder in self.folders else Path(name)

    def read(self, name: str) -> bytes | None:
        if name not in self._texts:
            if (path := self.locate(name)) not in self._files:
                try:
                    self._files[path] = clean(path.read_bytes()) if path.is_file() else None
                except OSError:
                    self._files[path] = None
            self._texts[name] = self._files[path]
        return self._texts[name]

    def state(self, name: str) -> str:
        if name not in self._states:
            text = self.read(name or self.main)
            self._states[name] = ABSENT if text is None else hashlib.sha256(text).hexdigest()
        return self._states[name]

    def candidates(self, header: str, includer: str | None) -> Iterator[str]:
        """Where to look, in order. A quoted include has an `includer`, whose folder comes first."""
        beside = [posixpath.dirname(includer)] if includer else []
        return (posixpath.join(folder, header) for folder in [*beside, *self.folders])

    def inputs(self, read: Iterable[str], looked_for: Iterable[str] = ()) -> Inputs:
        """The content of the files in `read` counts. Of those in `looked_for`, only whether they exist."""
        states = {name: ABSENT if self.read(name) is None else PRESENT for name in looked_for}
        states |= {name: self.state(name) for name in [THE_SOURCE, *read] if name != self.main}
        return tuple(sorted(states.items()))

    def satisfy(self, inputs: Iterable[tuple[str, str]]) -> bool:
        return all(
            self.state(name) != ABSENT if state == PRESENT else self.state(name) == state
            for name, state in inputs
        )

    def with_real_paths(self, diagnostics: str) -> str:
        """Make a compiler's messages point at the user's files."""

        def real(match: re.Match[str]) -> str:
            return f"{match[1]}{self.folders[match[2]]}/" if match[2] in self.folders else match[0]

        return re.sub(r"(?m)(^|included from |^error: )(?:\./)?(dir\d+)/", real, diagnostics)
