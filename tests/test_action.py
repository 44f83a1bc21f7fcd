"""The GitHub action's choice of a base, and its inputs. .ci/exercise-gate takes it through whole runs."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parent.parent
ACTION = ROOT / ".github/actions/gate"
gate = SimpleNamespace(**runpy.run_path(str(ACTION / "gate.py")))


def git(*words):
    settings = ["-c", "user.name=CI", "-c", "user.email=ci@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *settings, *words], encoding="utf-8").strip()


@pytest.fixture
def hashes(tmp_path, monkeypatch):
    """Enters a shallow clone of a merged pull request, whose base branch moved on after it was opened."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_EVENT_PATH", raising=False)
    git("init", "-q", "--initial-branch=merged")
    tree = git("write-tree")
    first = git("commit-tree", tree, "-m", "first")
    main, head = (git("commit-tree", tree, "-p", first, "-m", name) for name in ("main", "head"))
    git("update-ref", "refs/heads/merged", git("commit-tree", tree, "-p", main, "-p", head, "-m", "merge"))
    git("update-ref", "refs/heads/main", main)
    git("clone", "-q", "--depth=1", tmp_path.as_uri(), "clone")
    monkeypatch.chdir("clone")
    return {"first": first, "main": main, "head": head}


@pytest.mark.parametrize(
    ("event", "base"),
    [
        ({"pull_request": {"base": {"sha": "$first"}, "head": {"sha": "$head"}}}, "main"),
        ({"pull_request": {"base": {"sha": "$first"}, "head": {"sha": "not merged"}}}, "first"),
        ({"merge_group": {"base_sha": "$first"}}, "first"),
        ({"before": "$first"}, "first"),
        ({"before": "0" * 40}, "main"),
        ({"before": "1" * 40, "forced": True}, "main"),
        ({}, "main"),
    ],
)
def test_the_event_gives_the_base(hashes, tmp_path, monkeypatch, event, base):
    (tmp_path / "event").write_text(re.sub(r"\$(\w+)", lambda name: hashes[name[1]], json.dumps(event)))
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event"))
    assert gate.fetched(gate.base_name()) == hashes[base]
    assert git("cat-file", "-t", hashes[base]) == "commit"


@pytest.mark.parametrize("name", ["main", "origin/main"])
def test_a_named_base_is_fetched(hashes, name):
    assert gate.fetched(name) == hashes["main"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "Give the action `cases`"),
        ({"GATE_CASES": "a.py", "GATE_STRICT": "yes"}, "true or false"),
        ({"GATE_CASES": "a.py", "GATE_OPTIONS": "-k 'open"}, "No closing quotation"),
        (
            {"GATE_CASES": "a.py", "GATE_BASE": "no ``` such $(branch)"},
            "Cannot fetch 'no ``` such $(branch)'",
        ),
    ],
)
def test_bad_inputs_fail_with_a_summary(hashes, tmp_path, inputs, message):
    env = os.environ | inputs | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    assert subprocess.run([sys.executable, ACTION / "gate.py", "run"], env=env).returncode == 2
    fence, log = re.search(r"(?ms)^(`+)text\n(.*)\n\1$", (tmp_path / "summary").read_text("utf-8")).groups()
    assert message in log
    assert fence not in log


def test_inputs_reach_the_script_through_the_environment_alone():
    action, script = ((ACTION / name).read_text("utf-8") for name in ("action.yml", "gate.py"))
    assert [line for line in re.findall("run: (.*)", action) if "${{" in line or line[0] in "|>"] == []
    passed = re.findall(r"GATE_(\w+): \${{ inputs\.(\w+) }}", action)
    assert all(variable == name.upper() for variable, name in passed)
    assert {name for _, name in passed} == set(re.findall(r"(?:given|paths)\([\"'](\w+)", script))


def test_the_manual_shows_the_example_that_is_linted():
    assert (ACTION / "example.yml").read_text("utf-8") in (ROOT / "docs/ci.md").read_text("utf-8")
