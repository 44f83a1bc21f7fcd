"""Exactly the affected variants are compiled again, and the result is never stale."""

import os
import random
import shutil
import time
from pathlib import Path

import pytest

import vkiln
from vkiln.build_tools.languages import languages
from vkiln.build_tools.store.cache import NO_INPUTS, Cache
from vkiln.runtime import paths


def entries(of_texts=False):
    files = Cache(paths.compile_cache()).files()
    return sorted(path for path, _ in files if (path.name == NO_INPUTS) == of_texts)


def test_a_second_build_compiles_and_writes_nothing(project, source):
    project.kernel(source)
    assert project.build() == (2, 0, 0)
    written = [path.stat().st_ctime_ns for path in project.out.iterdir()]
    (project.folder / source).touch()
    assert project.build() == (0, 2, 0)
    assert [path.stat().st_ctime_ns for path in project.out.iterdir()] == written


def test_a_nested_conditional_header_rebuilds_only_its_variants(project, source):
    project.kernel(source, value="V", head='#if N == 2\n#include "sub/a.h"\n#else\n#define V 1000\n#endif')
    project.write("sub/a.h", '#include "b.h"\n')
    header = project.write("sub/b.h", "#define V 2000\n")
    project.build()
    before = header.stat()
    header.write_text("#define V 3000\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.build() == (1, 1, 0)
    assert (project.value(N=1), project.value(N=2)) == (1000, 3000)
    header.write_text("#define V 2000\n")
    assert project.build() == (0, 2, 0)
    assert project.value(N=2) == 2000


def test_a_header_named_by_a_define_is_followed(project, source):
    named = """axes.way = { a = { H = '"a.h"' }, b = { H = "<b.h>" } }"""
    project.kernel(source, named, value="V", head="#include H", values="[1]")
    project.write("a.h", "#define V 1000\n")
    project.write("b.h", "#define V 2000\n")
    project.build()
    project.write("b.h", "#define V 3000\n")
    assert project.build() == (1, 1, 0)
    assert (project.value(way="a"), project.value(way="b")) == (1000, 3000)


def test_a_header_name_made_by_the_preprocessor_is_followed(project):
    head = "#define TEXT(x) #x\n#define NAME(n) TEXT(v_##n.h)\n#define PICK(n) NAME(n)\n#include PICK(N)"
    project.kernel("k.cl", value="V", head=head, values="['a', 'b']")
    project.write("v_a.h", "#define V 1000\n")
    project.write("v_b.h", "#define V 2000\n")
    project.build()
    project.write("v_b.h", "#define V 3000\n")
    assert project.build() == (1, 1, 0)
    assert project.value(N="b") == 3000


def test_a_new_header_that_comes_earlier_in_the_search_takes_over(project, source):
    project.kernel(source, "include = ['first', 'second']", value="V", head='#include "v.h"', values="[1]")
    project.write("second/v.h", "#define V 1000\n")
    project.build()
    project.write("first/v.h", "#define V 2000\n")
    assert (project.build(), project.value()) == ((1, 0, 0), 2000)
    project.write("second/v.h", "#define V 3000\n")
    assert project.build() == (0, 1, 0)
    (project.folder / "first/v.h").unlink()
    assert (project.build(), project.value()) == ((1, 0, 0), 3000)


def test_a_header_that_was_only_asked_about_counts(project):
    head = '#if __has_include("extra.h")\n#define V 2000\n#else\n#define V 1000\n#endif'
    project.kernel("k.cl", "flags = ['-w']", value="V", head=head, values="[1]")
    project.build()
    project.write("extra.h", "")
    assert (project.build(), project.value()) == ((1, 0, 0), 2000)


def test_a_clspv_that_lists_no_files_is_still_never_stale(project, fake_clspv):
    fake_clspv('case "$1" in *.cl) real "$@" >/dev/null 2>&1;; *) real "$@";; esac')
    project.kernel("k.cl", value="V", head='#include "a.h"', values="[1]")
    project.write("a.h", '#pragma once\n#include "./a.h"\n#include "b.h"\n')
    project.write("b.h", "#define V 1000\n")
    project.build()
    project.write("b.h", "#define V 2000\n")
    assert (project.build(), project.value()) == ((1, 0, 0), 2000)


def test_a_clspv_that_lists_no_files_always_compiles_what_cannot_be_traced(project, fake_clspv):
    fake_clspv('case "$1" in *.cl) real "$@" >/dev/null 2>&1;; *) real "$@";; esac')
    project.kernel("k.cl", head="#define TEXT(x) #x\n#include TEXT(v.h)", values="[1]")
    project.write("v.h", "")
    assert [project.build(), project.build()] == [(1, 0, 0)] * 2


def test_a_header_saved_during_a_compile_is_not_mistaken_for_the_one_compiled(project, fake_clspv):
    project.kernel("k.cl", value="V", head='#include "v.h"', values="[1]")
    header = project.write("v.h", "#define V 1000\n")
    time.sleep(0.05)
    fake_clspv(f"real \"$@\"; grep -q 2000 '{header}' || echo '#define V 2000' >'{header}'")
    project.build()
    assert (project.build(), project.value()) == ((0, 1, 0), 2000)


@pytest.mark.parametrize(
    "change",
    ["defines.X = 1", "flags = ['-DX=1']", "target = 'vulkan1.1'", "optimize = true", "preserve_nan = true"],
)
def test_a_setting_rebuilds_only_its_kernel(project, change):
    head = "#ifdef X\nconst uint x = X;\n#endif"
    project.kernel("k.comp", "[other]\nsource = 'k.comp'\ndefines.N = 7", head=head)
    project.build()
    project.kernel("k.comp", f"{change}\n[other]\nsource = 'k.comp'\ndefines.N = 7", head=head)
    assert project.build() == (2, 1, 0)


def test_a_new_clspv_rebuilds_only_opencl(project, fake_clspv):
    project.kernel("k.cl", "[other]\nsource = 'k.comp'", values="[1]")
    project.source("k.comp", "1")
    fake_clspv('real "$@"')
    project.build()
    fake_clspv('real "$@" # release 2')
    assert project.build() == (1, 1, 0)


def test_a_new_glslang_changes_only_the_identity_of_glsl(tmp_path, monkeypatch):
    before = [languages()[language].identity().partition("(")[2] for language in ("glsl", "opencl")]
    libraries = paths.toolchain() / "lib"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (copy := paths.toolchain() / "lib").mkdir(parents=True)
    for name in "libshaderc.so", "libglslang.so", "libSPIRV-Tools.so", "libSPIRV-Tools-opt.so":
        shutil.copy(libraries / name, copy)
    assert before[0] in languages()["glsl"].identity()
    with (copy / "libglslang.so").open("ab") as file:
        file.write(b"\0")
    assert before[0] not in languages()["glsl"].identity()
    assert before[1] in languages()["opencl"].identity()


def test_a_new_axis_value_compiles_only_the_new_variants(project):
    project.kernel("k.comp", "axes.M = [1, 2]", value="10 * M + N")
    project.build()
    project.kernel("k.comp", "axes.M = [0, 2, 1]", value="10 * M + N")
    assert project.build() == (2, 4, 0)


def test_another_checkout_finds_everything_in_the_cache(project, new_project, source):
    project.kernel(source, "include = ['../common']", value="V + N", head='#include "v.h"')
    project.write("../common/v.h", "#define V 1000\n")
    project.build()
    other = new_project("else where")
    shutil.copytree(project.folder.parent, other.folder.parent, ignore=shutil.ignore_patterns("out"))
    assert other.build() == (0, 2, 0)
    assert other.files() == project.files()


def test_shards_share_the_work_through_the_cache(project):
    project.kernel("k.comp", values="{ range = [1, 7] }")
    assert [project.build(shard=f"{i}/3") for i in (1, 2, 3)] == [(3, 0, 0), (2, 0, 0), (2, 0, 0)]
    assert not project.out.exists()
    assert project.build() == (0, 7, 0)


def test_damaged_entries_are_compiled_again(project):
    project.kernel("k.comp", values="{ range = [1, 5] }")
    project.build()
    for path in entries(of_texts=True):
        path.write_bytes(path.read_bytes()[:-1])
    cut, flipped, emptied, swapped, whole = entries()
    cut.write_bytes(cut.read_bytes()[:-1])
    flipped.write_bytes(bytes(byte ^ (i == 200) for i, byte in enumerate(flipped.read_bytes())))
    emptied.write_bytes(b"")
    swapped.write_bytes(whole.read_bytes())
    assert project.build(project.out.with_name("second")) == (4, 1, 0)
    assert project.build(project.out.with_name("third")) == (0, 5, 0)
    assert project.files(project.out.with_name("third")) == project.files()


def test_pruning_keeps_what_was_used_last_and_what_is_not_ours(project):
    project.kernel("k.comp", values="[1, 2, 3]")
    project.build()
    for path in entries() + entries(of_texts=True):
        os.utime(path, (0, 0))
    (notes := entries()[0].with_name("notes.txt")).write_text("mine")
    project.kernel("k.comp", values="[2, 3]")
    project.build()
    assert ": 2 entries" in project.command("cache", "prune").stdout
    assert project.build(project.out.with_name("second")) == (0, 2, 0)
    limit = max(path.stat().st_size for path in entries())
    assert ": 1 entries" in project.command("cache", "prune", "--max-size", limit).stdout
    assert ": 0 entries" in project.command("cache", "clear").stdout
    assert notes.read_text() == "mine"


def test_a_cache_that_cannot_be_written_only_slows_a_build(project, capsys):
    paths.compile_cache().write_text("a file")
    project.kernel("k.comp")
    assert project.build() == (2, 0, 0)
    assert "Cannot write to the compile cache" in capsys.readouterr().err


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_large_pack_is_repaired_though_its_hash_is_remembered(project, monkeypatch, is_silent):
    table = ", ".join(f"{n}u" for n in random.Random(0).sample(range(1 << 32), 10_000))
    project.kernel(
        "k.comp", value="TABLE[data[N]]", head=f"const uint TABLE[] = {{{table}}};", values=[*range(1, 16)]
    )
    project.build()
    project.build()
    good, [pack] = project.files(), project.out.glob("*.pack")
    assert pack.stat().st_size > 1 << 20
    before = pack.stat()
    with pack.open("r+b") as file:
        file.write(b"damage")
    os.utime(pack, ns=(before.st_atime_ns, before.st_mtime_ns))
    if is_silent:  # as a failing disk does it: the file's status stays the same until its time is set
        real = Path.stat

        def stat(path, **how):
            now = real(path, **how)
            return before if path == pack and now.st_mtime_ns == before.st_mtime_ns else now

        monkeypatch.setattr(Path, "stat", stat)
        with pytest.raises(vkiln.Error, match="damaged"):
            project.shader()
    project.build()
    assert project.files() == good
