"""Writing files so that a reader, or a crash, never sees half of one."""

import secrets
from pathlib import Path

from vkiln.runtime.system import replace_file


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data` in one step, making its folder if needed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".vkiln-{secrets.token_hex(8)}.tmp")
    try:
        temporary.write_bytes(data)
        replace_file(temporary, path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def write_if_changed(path: Path, data: bytes) -> None:
    """Leave a file that already holds `data` untouched, so that build tools see nothing to do."""
    if not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data):
        write_atomically(path, data)
