from pathlib import Path

import pytest

import vkiln
from vkiln.cli import main
from vkiln.runtime import paths, precompile

# Stands in for a driver that crashes on one kernel. It logs what each process is asked for.
CRASHING = """
import os, vkiln

class Crashing(vkiln.Library):
    def __reduce__(self):
        return Crashing, (self.path,)

    def get(self, name):
        with open("asked", "a") as log:
            print(name, file=log)
        return os.abort() if name == "shift" else super().get(name)
"""


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache folder for the workers too, with the same toolchain."""
    (tmp_path / "vkiln").mkdir()
    (tmp_path / "vkiln" / "toolchain").symlink_to(paths.toolchain())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_warm_lists_what_it_cannot_compile(shaders, own_cache, capsys):
    assert main(["warm", str(shaders.path), "--only", "resources", "--only", "add", "--only", "opencl"]) == 0
    printed = capsys.readouterr().out
    assert "skipped: opencl: Its pipeline depends on local_size_x" in printed
    assert "skipped: resources UNSIZED=1: " in printed
    assert "Warmed 2 of 4 variants" in printed


def test_warm_compiles_again_what_a_crash_lost(shaders, own_cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("crashing_library.py").write_text(CRASHING)
    library = __import__("crashing_library").Crashing(shaders.path)
    faults = precompile.warm(library, precompile.variants_of(library, ["add", "shift", "tile"]), 1, 60)
    assert {name: fault.status for name, fault in faults.items()} == {"shift": "failed"}
    assert Path("asked").read_text().split() == ["add", "shift", "tile", "add", "tile"]
    with vkiln.Device() as dev:
        assert dev.engine.compiler.cache.path.exists()
