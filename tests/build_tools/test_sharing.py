"""Variants with the same preprocessed text share a compile, and the library is still that of a cold build."""

import random
import re

import pytest

from vkiln.build_tools.compiler import compile_glsl, compile_variant, preprocess_variant
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import Sources
from vkiln.build_tools.toolchain import installed
from vkiln.runtime import system

TYPES = "#if N == 1\n#define V 1000\n#else\n#define V 2000\n#endif\nuint same(uint x) { return x; }\n"
WARNS = "#extension GL_EXT_no_such_thing : enable\n"


def with_header(project, text, settings="", value="V"):
    project.kernel("k.comp", settings, value=value, head='#include "types.h"')
    project.write("types.h", text)


@pytest.fixture
def cold(project, tmp_path, monkeypatch):
    """Returns the library that a build from an empty cache makes, or None if it fails."""

    def build():
        folder = tmp_path / f"cold{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        with monkeypatch.context() as patch:
            patch.setenv("VKILN_CACHE", str(folder / "cache"))
            *_, failed = project.build(folder / "out")
        return None if failed else project.files(folder / "out")

    return build


def test_a_comment_compiles_nothing_and_an_edit_only_its_branch(project, cold):
    with_header(project, TYPES)
    project.build()
    project.write("types.h", f"// one\n/* two\nthree */\n\n{TYPES}".replace("uint same", "\n  uint same"))
    project.source("k.comp", "V", '// "four"\n\n#include "types.h"')
    assert project.build() == (0, 2, 0)
    project.write("types.h", TYPES.replace("2000", "3000"))
    assert project.build() == (1, 1, 0)
    assert project.files() == cold()


def test_variants_and_kernels_with_one_text_compile_once(project, capsys):
    project.kernel("k.comp", "axes.UNUSED = [1, 2, 3]\n[twin]\nsource = 'twin.comp'")
    project.source("twin.comp", "1000 + 2")
    assert project.build(jobs=2, verbose=1) == (2, 5, 0)
    assert capsys.readouterr().out.count("vkiln compile") == 2
    assert [project.value(N=1, UNUSED=3), project.value(N=2, UNUSED=2), project.value("twin")] == [
        1001,
        1002,
        1002,
    ]


def test_a_variant_that_shared_a_compile_still_follows_its_own_headers(project):
    project.kernel("k.comp", value="V", head='#if N == 1\n#include "a.h"\n#else\n#include "b.h"\n#endif')
    project.write("a.h", "#define V 1000\n")
    project.write("b.h", "#define V 1000\n")
    assert project.build() == (1, 1, 0)
    project.write("b.h", "#define V 2000\n")
    assert (project.build(), project.value(N=1), project.value(N=2)) == ((1, 1, 0), 1000, 2000)


PRINTS = '#extension GL_EXT_debug_printf : enable\n#define V 1\nvoid say() {{ debugPrintfEXT("{}"); }}\n'


@pytest.mark.parametrize(
    ("before", "after", "settings"),
    [
        ("const uint V = __LINE__;", "\nconst uint V = __LINE__;", ""),
        ("#line 7\nconst uint V = __LINE__;", "#line 8\nconst uint V = __LINE__;", ""),
        ("#line 1 7\nconst uint V = __FILE__;", "#line 1 8\nconst uint V = __FILE__;", ""),
        (TYPES, f"// a comment\n{TYPES}", "flags = ['-g']"),
        (TYPES, f"#extension GL_EXT_shader_16bit_storage : require\n{TYPES}", ""),
        (TYPES, f"#pragma use_variable_pointers\n{TYPES}", ""),
        (*(f"#ifdef GL_COMPUTE_SHADER\n#define V {v}\n#else\n#define V 0\n#endif" for v in (1, 2)), ""),
        (*(f"#ifndef GL_VERTEX_SHADER\n#define V {v}\n#else\n#define V 0\n#endif" for v in (1, 2)), ""),
        (PRINTS.format(r"a\n b"), PRINTS.format(r"a\n\n  b"), ""),
    ],
)
def test_what_reaches_the_module_is_never_taken_for_layout(project, before, after, settings):
    with_header(project, f"{before}\n", settings)
    project.source("k.comp", "V; say()" if "say" in before else "V", '#include "types.h"')
    project.build()
    old = project.shader().spirv
    project.write("types.h", f"{after}\n")
    compiled, _, failed = project.build()
    assert compiled and not failed and project.shader().spirv != old


@pytest.mark.parametrize(
    "line",
    [
        WARNS,
        "#define A__B 1\n",
        "#extension GL_EXT_shader_16bit_storage : warn\nlayout(binding = 1) buffer H { float16_t h; };\n",
    ],
)
def test_warnings_are_shown_at_their_present_lines(project, capsys, line):
    with_header(project, line + TYPES, "axes.UNUSED = [1, 2]")
    lines = []
    for comment in "", "// one\n// two\n":
        project.write("types.h", comment + line + TYPES)
        assert project.build() == (4, 0, 0)
        lines.append(int(re.search(r"types\.h:(\d+): warning", capsys.readouterr().err)[1]))
    assert lines[1] == lines[0] + 2


@pytest.mark.parametrize("line", ["#define A__B 1", "#define A+1", "// a \\\nb", "#define V 7", "#error no"])
def test_a_mistake_that_leaves_the_text_alone_still_fails(project, line):
    with_header(project, TYPES, "flags = ['-Werror']")
    project.build()
    project.write("types.h", f"{line}\n{TYPES}")
    assert project.build() == (0, 0, 2)


@pytest.mark.parametrize("seed", range(2))
def test_after_random_edits_the_library_is_that_of_a_cold_build(project, cold, seed):
    rng = random.Random(seed)
    lines = [
        "// note",
        "/* a\nb */",
        "",
        "v += 1;",
        "v *= N;",
        "v += __LINE__;",
        "#line 40",
        "#pragma optimize(off)",
    ]
    lines += [
        "#if N == 2\nv += 5;\n#endif",
        "#if M == 2\nv ^= 9;\n#endif",
        "#undef W\n#define W 3",
        "v += W;",
    ]
    files = {"a.h": ['#include "b.h"'], "b.h": []}
    project.kernel(
        "k.comp",
        "axes.M = [1, 2]\ndefines.W = 2",
        "f()",
        'uint f() { uint v = 1;\n#include "a.h"\nreturn v; }',
    )
    shared = 0
    for _ in range(4):
        for _ in range(3):
            edited = files[rng.choice(list(files))]
            at = rng.randint(0, len(edited))
            edited[at : at + (rng.random() < 0.2 and edited is files["b.h"])] = [rng.choice(lines)]
        for name, text in files.items():
            project.write(name, "\n".join([*text, ""]))
        shared += project.build()[1]
        assert project.files() == cold()
        # A cold build shares compiles too, so each module is also held against a compile of its own.
        for n, m in (1, 1), (1, 2), (2, 1), (2, 2):
            assert project.shader(N=n, M=m).spirv == compile_glsl(
                project.folder / "k.comp", {"N": n, "M": m, "W": 2}
            )
    assert shared


@pytest.mark.parametrize("flags", [(), ("--target-spv=spv1.0",), ("-std=320es",)])
def test_the_preprocessor_alone_has_the_compilers_macros_but_for_the_stage(project, flags):
    library = installed.library("shaderc" if system.HAS_STATIC_COMPILERS else "glslang").read_bytes()
    names = {name.decode() for name in re.findall(rb"#define (GL_\w+|VULKAN) ", library)}
    stages = {name for name in names if re.fullmatch(r"GL_\w+_SHADER(_EXT|_NV)?", name)}
    asked = (names - stages) | {"VULKAN", "GL_SPIRV"}
    head = "".join(f"#ifdef {name}\nvoid has_{name}() {{}}\n#endif\n" for name in asked)
    calls = "".join(f"\n#ifdef {name}\n; has_{name}()\n#endif\n" for name in asked)
    recipe = Recipe(project.source("k.comp", f"1u{calls}", head), "glsl", flags=flags)
    text = preprocess_variant(recipe, {}, Sources(recipe)).text
    spirv = compile_variant(recipe, {}, Sources(recipe)).spirv
    assert set(re.findall(rb"has_\w+", text)) == set(re.findall(rb"has_\w+", spirv))
    assert b"has_VULKAN" in text and len(asked) > 100


def test_pragma_once_includes_a_file_once_under_any_name(project, capsys):
    head = '#pragma once\n#include "a.h"\n#include "sub/../a.h"\n#include <a.h>\n#include "sub/b.h"'
    project.kernel("k.comp", "flags = ['-Werror']", "V", head, "[1]")
    project.write(
        "a.h", '// A header.\n  #  pragma once // only\n#include "sub/b.h"\nconst uint V = 1000 + B;'
    )
    project.write("sub/b.h", '#pragma once\n#include "../a.h"\nconst uint B = __LINE__;\n')
    assert (project.build(), project.value(), capsys.readouterr().err) == ((1, 0, 0), 1003, "")


@pytest.mark.parametrize("idle", ["/*\n#pragma once\n*/", "#if 0\n#pragma once\n#endif"])
def test_pragma_once_counts_only_where_it_is_reached(project, idle):
    project.write("a.h", f"{idle}\nconst uint V = 1;\n")
    with pytest.raises(CompileError, match=r"a\.h:4: error: 'V' : redefinition"):
        compile_glsl(project.source("k.comp", "V", '#include "a.h"\n#include "a.h"'))
