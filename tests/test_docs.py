"""Runs each page's examples, in order, in an empty folder.

A block whose fence has title="path" is written to that file, `sh run` is run by bash, and `python` is run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(.*)\n((?s:.*?))^```$", re.MULTILINE)


def statements(page):
    for fence, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title := re.search(r'title="(.+?)"', fence):
            yield f"_path = _Path({title[1]!r}); _path.parent.mkdir(parents=True, exist_ok=True)"
            yield f"_path.write_text({body!r}, encoding='utf-8')"
        elif fence == "sh run":
            yield f"_run(['bash', '-euc', {body!r}], check=True)"
        elif fence == "python":
            yield body


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(statements(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    program = "\n".join(
        ["from pathlib import Path as _Path; from subprocess import run as _run", *statements(page)]
    )
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
