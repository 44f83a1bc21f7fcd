"""What ends up in a library, whatever happens to the build."""

import codecs
import os
import signal
import subprocess
import sys
import time

import pytest

import vkiln
from vkiln.build_tools.store import packs
from vkiln.build_tools.store.cache import Module
from vkiln.runtime.library_format import INDEX_NAME


def start(project, *words):
    command = [sys.executable, "-m", "vkiln", "build", project.folder, *words]
    return subprocess.Popen(command, start_new_session=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_racing_builds_give_the_bytes_of_a_serial_one(new_project, monkeypatch, tmp_path):
    serial, racing = new_project("serial"), new_project("racing")
    for project in serial, racing:
        for name, base in ("a", 1000), ("b", 2000):
            project.source(f"{name}/k.comp", "BASE + N", '#include "base.h"')
            project.write(f"{name}/base.h", f"#define BASE {base}\n")
            project.write(f"{name}/kernel.toml", f"[{name}]\nsource = 'k.comp'\naxes.N.range = [1, 10]")
    serial.build(jobs=1)
    monkeypatch.setenv("VKILN_CACHE", str(tmp_path / "empty cache"))
    builds = [start(racing, "-o", racing.out, "-j", jobs) for jobs in ("16", "2")]
    assert [(build.communicate()[0][-9:], build.returncode) for build in builds] == [(b"0 failed\n", 0)] * 2
    assert racing.files() == serial.files()
    assert (racing.value("a", N=3), racing.value("b", N=3)) == (1003, 2003)


def test_no_path_reaches_a_module(new_project, monkeypatch, tmp_path):
    libraries = []
    for name in "here", "some where $else":
        monkeypatch.setenv("VKILN_CACHE", str(tmp_path / f"{name} cache"))
        project = new_project(name)
        project.kernel("k.comp", "flags = ['-g']\n[cl]\nsource = 'k.cl'", head='#include "v.h"', values="[1]")
        project.source("k.cl", "sizeof(__FILE__)", '#include "v.h"')
        project.write("v.h", "// shared\n")
        assert project.build() == (2, 0, 0)
        libraries.append(project.files())
    assert libraries[0] == libraries[1]


def test_files_saved_on_windows_give_the_same_library(new_project, monkeypatch, tmp_path, source):
    clean, windows = new_project("clean"), new_project("windows")
    for project in clean, windows:
        project.kernel(source, value="V", head='#include "v.h"', values="[1]")
        project.write("v.h", "#define V 1000 + \\\n N\n")
    for path in windows.folder.iterdir():
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    clean.build()
    monkeypatch.setenv("VKILN_CACHE", str(tmp_path / "empty cache"))
    assert windows.build() == (1, 0, 0)
    assert windows.files() == clean.files()


def test_long_names(new_project):
    project = new_project("a folder " + "x" * 191)
    stages = [f"STAGE_{i}_WITH_A_LONG_NAME" for i in range(32)]
    axes = "\n".join(f"axes.{stage} = ['1 + 0']" for stage in stages)
    opencl = f"[cl]\nsource = 'k.cl'\ndefines.N = 1\n{axes}"
    value = " + ".join(["N", *stages])
    project.kernel("k.comp", f"{axes}\n{opencl}", value=value, values="{ range = [1, 3000] }")
    project.source("k.cl", value)
    assert project.build(jobs=2) == (3001, 0, 0)
    assert (project.value(N=3000), project.value("cl")) == (3032, 33)


def test_identical_modules_are_stored_once(project):
    project.kernel("k.comp", "axes.UNUSED = [1, 2, 3]\n[twin]\nsource = 'k.comp'\ndefines.N = 1")
    project.build()
    [pack] = project.out.glob("*.pack")
    assert pack.read_bytes() == b"".join(Module.of(project.shader(N=n).spirv).compressed for n in (1, 2))


def test_a_large_library_is_split_into_packs(project, monkeypatch):
    monkeypatch.setattr(packs, "PACK_BYTES", 500)
    project.kernel("k.comp", values="{ range = [1, 5] }")
    project.build()
    assert len(list(project.out.glob("*.pack"))) > 1
    assert [project.value(N=n) for n in range(1, 6)] == [1001, 1002, 1003, 1004, 1005]


def test_removed_variants_and_kernels_disappear_and_other_files_stay(project):
    project.kernel("k.comp", "[gone]\nsource = 'k.comp'\ndefines.N = 7")
    project.build()
    (project.out / "mine.pack").write_text("mine")
    project.kernel("k.comp", values="[2]")
    project.build()
    project.build(fresh := project.out.with_name("fresh"))
    assert project.files() == project.files(fresh) | {"mine.pack": b"mine"}
    assert vkiln.Library(project.out).kernels == ["k"]


def test_building_some_kernels_keeps_the_others_even_if_they_are_broken(project):
    project.kernel("k.comp", "[other]\nsource = 'other.comp'")
    project.source("other.comp", "5000")
    project.build()
    project.source("other.comp", "broken")
    project.source("k.comp", "2000 + N")
    assert project.build(kernels="k*") == (2, 0, 0)
    assert (project.value(), project.value("other")) == (2001, 5000)
    assert project.build() == (0, 2, 1)


def test_an_open_library_outlives_a_rebuild(project):
    project.kernel("k.comp")
    project.build()
    library, before = vkiln.Library(project.out), project.shader(N=2)
    project.kernel("k.comp", value="2000 + N")
    project.build()
    assert library.get("k", N=2) == before != project.shader(N=2)


def test_a_failed_build_leaves_the_library_and_fails_again(project):
    project.kernel("k.comp")
    project.build()
    good = project.files()
    project.kernel("k.comp", value="2000 + N", head="#if N == 2\n#error no\n#endif")
    assert [project.build(), project.build()] == [(1, 0, 1), (0, 1, 1)]
    assert project.files() == good


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_build_leaves_the_library_and_the_next_is_right(project, fake_clspv, tmp_path, how):
    project.kernel("k.cl", value="V + N", head='#include "v.h"')
    project.write("v.h", "#define V 1000\n")
    stall, stalled = tmp_path / "stall", tmp_path / "stalled"
    fake_clspv(f"""case "$*" in *N=2*) while [ -e '{stall}' ]; do touch '{stalled}'; sleep 0.1; done;; esac
        real "$@" """)
    project.build()
    good = project.files()
    project.write("v.h", "#define V 2000\n")
    stall.touch()
    build = start(project, "-o", project.out, "-j1")
    try:
        wait_for(stalled)
        os.killpg(build.pid, how)
        output, _ = build.communicate(timeout=60)
    finally:
        stall.unlink()
    if how == signal.SIGINT:
        assert (output, build.returncode) == (b"vkiln: interrupted\n", 130)
    assert project.files() == good
    project.write("v.h", "#define V 1000\n")
    assert project.build() == (0, 2, 0)
    assert project.files() == good


def test_a_build_that_dies_between_pack_and_index_changes_nothing(project, monkeypatch):
    project.kernel("k.comp")
    project.build()
    good = project.files()
    project.kernel("k.comp", value="2000 + N")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(packs, "encode_index", sys.exit)
        project.build()
    assert project.value() == 1001
    project.kernel("k.comp")
    project.build()
    assert project.files() == good


def test_a_damaged_library_is_refused_and_then_repaired(project):
    project.kernel("k.comp", values="[1]")
    project.build()
    good = project.files()
    for path in [*project.out.glob("*.pack"), project.out / INDEX_NAME]:
        data = path.read_bytes()
        for damaged in b"", data[:-9], data[:99] + bytes([data[99] ^ 1]) + data[100:], data + b"x", None:
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(vkiln.Error, match="Build"):
                project.shader()
            assert project.build() == (0, 1, 0)
            assert project.files() == good
