"""Copies of commits and working trees, and what a side imports from them."""

import subprocess
import sys
from importlib.util import spec_from_file_location
from pathlib import Path
from types import SimpleNamespace

import pytest

from vkiln.bench.gate.live import checkout
from vkiln.bench.gate.live.inside import Copy
from vkiln.bench.gate.live.side import Process

GIT = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "protocol.file.allow=always"]


def git(folder, *words):
    subprocess.run([*GIT, *map(str, words)], cwd=folder, check=True, capture_output=True)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def commit(folder, files):
    write(folder, files)
    for words in ["init"], ["add", "-A"], ["commit", "-m", "a commit"]:
        git(folder, *words)
    return folder


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*.txt")}


def test_submodules_and_uncommitted_files(tmp_path):
    inner = commit(tmp_path / "inner", {"in.txt": "old"})
    files = {
        ".gitignore": "ignored*",
        ".gitattributes": "* export-ignore",
        "gone.txt": "old",
        "a é/b.txt": "old",
    }
    outer = commit(tmp_path / "outer", files)
    git(outer, "submodule", "add", inner, "sub")
    git(outer, "commit", "-m", "a submodule")
    commit(outer / "sub", {"in.txt": "new"})
    added = {"a é/b.txt": "new", "untracked.txt": "new", "sub/more.txt": "new"}
    write(outer, {**added, "ignored.txt": "", "env/pyvenv.cfg": "", "env/lib/c.txt": ""})
    (outer / "gone.txt").unlink()
    stored = {path: path.read_bytes() for path in (outer / ".git").rglob("*") if path.is_file()}

    assert checkout.repository_of(outer / "a é") == outer
    assert checkout.describe_working_tree(outer).endswith("-dirty")
    checkout.copy_commit(outer, checkout.commit_of(outer, "HEAD"), tmp_path / "old")
    checkout.copy_working_tree(outer, tmp_path / "new")
    assert contents(tmp_path / "old") == {"gone.txt": "old", "a é/b.txt": "old", "sub/in.txt": "old"}
    assert contents(tmp_path / "new") == {**added, "sub/in.txt": "new"}
    assert {path: path.read_bytes() for path in (outer / ".git").rglob("*") if path.is_file()} == stored


def test_a_shallow_clone_is_told_the_fix(tmp_path):
    origin = commit(commit(tmp_path / "origin", {"a": "1"}), {"a": "2"})
    git(tmp_path, "clone", "--depth=1", origin.as_uri(), "clone")
    with pytest.raises(checkout.GitError, match=r"git fetch --unshallow.*fetch-depth"):
        checkout.commit_of(tmp_path / "clone", "HEAD~1")


def test_an_editable_install_leads_into_the_copy(tmp_path, monkeypatch):
    user, side = (write(tmp_path / name, {"src/mine/__init__.py": ""}) for name in ("user", "side"))
    spec = spec_from_file_location("mine", user / "src/mine/__init__.py")
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, SimpleNamespace(find_spec=lambda *_: spec)])
    found = Copy(user, side).find_spec("mine", None)
    assert list(map(Path, found.submodule_search_locations)) == [side / "src/mine"]


def test_a_copy_of_vkiln_runs_its_own_code(tmp_path):
    files = dict.fromkeys(
        ["vkiln/__init__.py", "vkiln/runtime/__init__.py", "runtime/device.py", "bench/cli.py"], ""
    )
    files |= {"vkiln/cli.py": "main = lambda words: 42", "vkiln/runtime/errors.py": "Error = Exception"}
    with Process(Copy(tmp_path / "user", write(tmp_path / "side", files))) as process:
        assert process.ask("build", []) == (42, "")
