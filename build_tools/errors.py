"""What can go wrong in a build."""

from vkiln.runtime.errors import Error


class ManifestError(Error):
    """A `kernel.toml` cannot be used."""


class ToolchainError(Error):
    """A compiler is missing, or cannot be fetched."""


class CompileError(Error):
    """A source did not become a valid module."""

    exit_status = 1
