"""Checks the GitHub workflows with actionlint, which it first fetches from conda-forge."""

import asyncio
import subprocess
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

VERSION = "1.7.12"
ROOT = Path(__file__).resolve().parent.parent
PREFIX = ROOT / "build" / f"actionlint-{VERSION}"
PROGRAM = PREFIX / "bin" / "actionlint"


async def fetch() -> None:
    records = await solve(
        ["conda-forge"], [f"actionlint =={VERSION}"], virtual_packages=VirtualPackage.detect()
    )
    await install(records, PREFIX, show_progress=False)


if not PROGRAM.exists():
    asyncio.run(fetch())
workflows = [*sorted(ROOT.glob(".github/workflows/*.yml")), ROOT / ".github/actions/gate/example.yml"]
sys.exit(subprocess.run([PROGRAM, *workflows], cwd=ROOT).returncode)
