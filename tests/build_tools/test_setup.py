"""Recovery from a set-up that was cut short. tests/test_install.py fetches the real toolchain."""

import json
import os
import shutil
import subprocess

import pytest

from vkiln.build_tools.toolchain import fetch
from vkiln.runtime import paths

ROOT = paths.KERNEL_SOURCES.parent

# Stands in for Python, so that nothing is downloaded. It logs each module that it is asked to run.
PYTHON = """#!/bin/sh
[ "$1" = -m ] || exit 0
echo "$2" >>"$LOG"
[ "$2" != "$FAIL_AT" ] || exit 1
case $2 in
    venv) mkdir -p "$3/bin" && cp "$0" "$3/bin/python";;
    vkiln) install -D /dev/null "$XDG_CACHE_HOME/vkiln/toolchain/lib/libshaderc.so";;
esac
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    (folder / "build_tools" / "toolchain").mkdir(parents=True)
    for name in "run", "pyproject.toml", "constraints.txt", "build_tools/toolchain/fetch.py":
        shutil.copy(ROOT / name, folder / name)
    (tmp_path / "python").write_text(PYTHON)
    (tmp_path / "python").chmod(0o755)
    return folder


def steps(checkout, fail_at=""):
    """Run a command through ./run, and return the steps of set-up that came before it."""
    home = checkout.parent
    (log := home / "log").write_text("")
    settings = {"PYTHON": home / "python", "XDG_CACHE_HOME": home / "cache", "LOG": log, "FAIL_AT": fail_at}
    done = subprocess.run([checkout / "run", "echo", "a  b"], env=os.environ | settings, capture_output=True)
    assert (done.stdout, bool(done.returncode)) == ((b"", True) if fail_at else (b"a  b\n", False))
    return log.read_text().split()


def test_run_sets_up_once_and_then_only_what_has_changed(checkout):
    assert steps(checkout) == ["venv", "pip", "vkiln"]
    assert steps(checkout) == []
    shutil.rmtree(checkout.parent / "cache")
    assert steps(checkout) == ["vkiln"]
    (checkout / "constraints.txt").write_text("scons==4.8\n")
    assert steps(checkout) == ["pip", "vkiln"]
    assert steps(checkout.rename(checkout.with_name("moved"))) == ["venv", "pip", "vkiln"]


@pytest.mark.parametrize(
    ("fail_at", "then"),
    [("venv", ["venv", "pip", "vkiln"]), ("pip", ["venv", "pip", "vkiln"]), ("vkiln", ["pip", "vkiln"])],
)
def test_run_recovers_from_a_failure_at_any_step(checkout, fail_at, then):
    steps(checkout, fail_at)
    assert steps(checkout) == then


def test_run_keeps_an_environment_that_it_did_not_make(checkout):
    (checkout / ".venv" / "bin").mkdir(parents=True)
    shutil.copy(checkout.parent / "python", checkout / ".venv" / "bin")
    steps(checkout, fail_at="pip")
    assert steps(checkout) == ["pip", "vkiln"]


def test_a_toolchain_with_a_missing_or_short_file_is_not_complete(tmp_path):
    assert fetch.is_complete(paths.toolchain())
    for folder in "conda-meta", "lib":
        (tmp_path / folder).mkdir()
    (library := tmp_path / "lib" / "libstdc++.so.k").write_text("whole")
    files = [{"_path": "lib/libstdc++.so.k", "path_type": "hardlink", "size_in_bytes": 5}]
    for name, version in fetch.PINS.items():
        assert not fetch.is_complete(tmp_path)
        record = {"name": name, "version": version, "paths_data": {"paths": files}}
        (tmp_path / "conda-meta" / f"{name}.json").write_text(json.dumps(record))
    assert fetch.is_complete(tmp_path)
    library.write_text("cut")
    assert not fetch.is_complete(tmp_path)
