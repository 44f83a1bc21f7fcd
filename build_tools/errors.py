"""What can go wrong in a build."""

from pathlib import Path

from vkiln.runtime.errors import ArgumentError, Error


class ManifestError(Error):
    """A `kernel.toml` cannot be used."""


class ToolchainError(Error):
    """A compiler is missing, or cannot be fetched."""


class CompileError(Error):
    """A source did not become a valid module."""

    exit_status = 1


class ForeignFileError(ArgumentError):
    """An export would replace a file that vkiln did not write."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} exists, and `vkiln export` did not write it. Move it, or export elsewhere.")
