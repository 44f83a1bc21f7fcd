"""Where and from what a result came."""

import json
import os
import platform
import subprocess

from vkiln.bench.core.benchmark import Metadata, Session
from vkiln.bench.core.results import FORMAT
from vkiln.runtime.driver.commands import Dispatch, flatten
from vkiln.runtime.library_format import LibraryError
from vkiln.runtime.work import Work


def provenance(session: Session) -> Metadata:
    """The metadata that all results of one process share. It names no user, host or path."""
    info = session.dev.info
    return {
        "vkiln_format": FORMAT,
        "device": info.name,
        "device_kind": "software" if info.is_software else "gpu",
        "driver": info.driver,
        "compilers": json.dumps(_compilers(session)),
        "commit": os.environ.get("VKILN_COMMIT") or _commit(),
        "python_version": platform.python_version(),
        "cpu_count": os.cpu_count() or 1,
    }


def robustness(work: Work) -> str:
    """Whether the kernels of `work` are bounds-checked: "on", "off", or "mixed" if only some are."""
    dispatches = [command for command in flatten(work.commands) if isinstance(command, Dispatch)]
    modes = {"on" if dispatch.pipeline.source.robust else "off" for dispatch in dispatches}
    return "mixed" if len(modes) > 1 else next(iter(modes), "off")


def _compilers(session: Session) -> dict[str, str]:
    try:
        return session.library.compilers
    except LibraryError:  # only a user's cases run then, and they name their own library
        return {}


def _commit() -> str:
    """The commit of the project in the current folder."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
