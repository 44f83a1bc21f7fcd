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
