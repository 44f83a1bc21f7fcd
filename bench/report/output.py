"""Writes a report's files, and replaces only those of an earlier report."""

from collections.abc import Mapping
from pathlib import Path

from vkiln.runtime.errors import Error
from vkiln.runtime.files import write_atomically

SIGNATURE = "Made by vkiln bench report"  # near the start of every file
SIGNED_WITHIN = 1024


class ReportError(Error):
    """A report cannot be made or written."""


def write(files: Mapping[Path, bytes]) -> None:
    try:
        for path in files:
            require_replaceable(path)
        for path, data in files.items():
            write_atomically(path.resolve(), data)
    except OSError as error:
        raise ReportError(f"Cannot write {path}: {error.strerror}.") from error


def require_replaceable(path: Path) -> None:
    if not path.exists():  # asked first and once, as another job may write its report at any moment
        return
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(SIGNED_WITHIN)
        if not start or SIGNATURE.encode() in start:
            return
    raise ReportError(f"{path} is not an earlier report, and stays as it is. Choose another name.")
