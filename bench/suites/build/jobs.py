"""Timing whole commands."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from vkiln.bench.core.case import WrongResultError
from vkiln.bench.suites.build import launcher

Lane = list[tuple[str, list[str]]]  # commands to run in turn, each in a subfolder


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float  # 0 on Windows, which keeps no such record
    peak_bytes: int | None
    summary: str


def run(folder: Path, *lanes: Lane) -> Finished:
    """Time some lanes side by side, with a compile cache of that folder's own."""
    done = subprocess.run(
        [sys.executable, "-m", launcher.__name__],
        input=json.dumps(lanes),
        cwd=folder,
        env=os.environ | {"VKILN_CACHE": str(folder / "cache")},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        _, first_command = lanes[0][0]
        raise WrongResultError(f"{shlex.join(first_command)[:300]} failed:\n{done.stderr or done.stdout}")
    *_, summary, usage = ["", *done.stdout.splitlines()]
    seconds, cpu_seconds, peak_bytes = json.loads(usage)
    return Finished(seconds, cpu_seconds, peak_bytes, summary)


def vkiln_build(folder: Path, sources: Path) -> Finished:
    return run(folder, [(".", [sys.executable, "-m", "vkiln", "build", str(sources), "-o", "library"])])


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
