"""The files that Slang reads, under the names that it knows them by."""

import os
import re

from vkiln.build_tools.sources import Sources

# Slang cancels `dir0/..` before it asks for a file, which would lose the folder that the path began in. So
# each folder stands at the end of a chain of made-up ones, and the links that are left count the steps up.
LINK, MAX_STEPS_UP = "/~", 32
PADDED = re.compile(rf"\b(dir\d+)((?:{LINK}(?=/))*)/")


class Files:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.looked_at: set[str] = set()
        self._folders = [folder + LINK * MAX_STEPS_UP for folder in sources.folders]

    def arguments(self) -> list[str]:
        """The search path and the source, as slangc takes them."""
        source = f"{self._folders[0]}/{self.sources.main.partition('/')[2]}"
        return [*(f"-I{folder}" for folder in self._folders), source]

    def read(self, path: str) -> bytes | None:
        # Slang prefers a precompiled module to its source, even if the source has changed since.
        if path.endswith(".slang-module") or not (PADDED.match(path) or os.path.isabs(path)):  # noqa: PTH117
            return None
        self.looked_at.add(name := self.name(path))
        return self.sources.read(name)

    def name(self, path: str) -> str:
        """What `Sources` calls a path of Slang's."""
        if not (match := PADDED.match(path)):
            return path
        return f"{match[1]}/{'../' * (MAX_STEPS_UP - match[2].count(LINK))}{path[match.end() :]}"

    def with_real_paths(self, text: str) -> str:
        return PADDED.sub(
            lambda match: f"{self.sources.locate(self.name(match[0]))}/" if match[2] else match[0], text
        )
