"""Runs ruff, mypy and import-linter.

The last two must see the package as a wheel lays it out, so they work on a copy of it under build/.
With --all-systems, mypy also checks that the source calls nothing that macOS or Windows lacks.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "build" / "lint"
PARTS = ["bench", "build_tools", "kernels", "runtime"]
PLATFORMS = ["linux", "darwin", "win32"] if "--all-systems" in sys.argv else [sys.platform]


def copy_package() -> None:
    package, ignore = COPY / "vkiln", shutil.ignore_patterns("__pycache__")
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "vkiln", package, ignore=ignore)
    for part in PARTS:
        shutil.copytree(ROOT / part, package / part, ignore=ignore)
    shutil.copy(ROOT / "pyproject.toml", COPY)


def passes(folder: Path, *command: str) -> bool:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, encoding="utf-8", errors="replace")
    print(re.sub(rf"(?m)^vkiln[/\\](?={'|'.join(PARTS)})", "", done.stdout), end="", flush=True)
    return done.returncode == 0


copy_package()
results = [
    passes(ROOT, "ruff", "check"),
    passes(ROOT, "ruff", "format", "--check"),
    *(passes(COPY, "mypy", "--platform", name, "--cache-dir", f".{name}") for name in PLATFORMS),
    passes(COPY, "lint-imports", "--no-logo"),
]
sys.exit(0 if all(results) else 1)
