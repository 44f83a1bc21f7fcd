"""Exported C code, as a C or C++ compiler and the resulting program see it."""

import ast
import hashlib
import json
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkiln.build_tools.export import c_text
from vkiln.build_tools.toolchain import spirv_tools
from vkiln.cli import main

MANIFEST = """
[mixed]
source = "mixed.comp"
axes = { N = [1, -1, 2.5], way = { "a-b" = {}, "a.b" = {}, '"*/??/é' = {} } }
exclude = [{ N = -1, way = "a.b" }]

[shader]
source = "k.comp"
axes.count = [1]

[filter]
source = "filter.cl"
"""
MIXED = """#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x_id = 3, local_size_y = 2) in;
layout(constant_id = 3) const uint BLOCK = 32;
layout(constant_id = 5) const float GAIN = 1.5;
layout(binding = 0) buffer Data { float16_t data[]; };
layout(binding = 1) uniform Settings { float bias; };
layout(binding = 2) writeonly uniform image2D target;
layout(set = 1, binding = 0) uniform sampler2D pictures[3];
layout(set = 1, binding = 1) uniform texture2D plain;
layout(set = 1, binding = 2) uniform sampler nearest;
layout(set = 1, binding = 3) uniform samplerBuffer texels;
layout(set = 1, binding = 4, r32f) readonly uniform imageBuffer stored;
layout(push_constant) uniform Push { uint n; vec2 at; };
shared float tile[BLOCK];
void main() {
    vec4 secret_local = textureLod(pictures[1], at, 0) + textureLod(sampler2D(plain, nearest), at, 0);
    tile[n] = bias * GAIN * N + texelFetch(texels, 0).x + imageLoad(stored, 0).x;
    imageStore(target, ivec2(0), secret_local);
    data[0] += float16_t(tile[0]);
}
"""
FILTER = """constant float taps[4] = {1, 2, 3, 5};
__attribute__((reqd_work_group_size(8, 4, 1)))
kernel void apply(write_only image2d_t target, global const float *x, int n) {
    write_imagef(target, (int2)(0), x[n] * taps[n]);
}
"""
DESCRIBE = r"""
#include <stdio.h>
#include <vulkan/vulkan.h>
#include "shaders.h"

static const char *type_name(uint32_t type) {
    switch (type) {
#define NAME(name) case VK_DESCRIPTOR_TYPE_##name: return #name;
    NAME(SAMPLER) NAME(COMBINED_IMAGE_SAMPLER) NAME(SAMPLED_IMAGE) NAME(STORAGE_IMAGE)
    NAME(UNIFORM_TEXEL_BUFFER) NAME(STORAGE_TEXEL_BUFFER) NAME(UNIFORM_BUFFER) NAME(STORAGE_BUFFER)
    }
    return "?";
}

int main(int argc, char **argv) {
    const my_shader *s = my_find(argv[1], argv[argc - 1]);
    FILE *file = fopen("module.spv", "wb");
    uint32_t i;
    if (my_get_filter() != &my_shaders[my_variant_filter]) return 2;
    if (my_get_mixed(my_mixed_N_minus1, my_mixed_way________) !=
        my_find("mixed", "N=-1 way=\"*/?\?/é")) return 3;
    if (my_get_mixed(my_mixed_N_2_5, FIRST_WAY) != my_find("mixed", "N=2.5")) return 4;
    if (my_get_mixed(my_mixed_N_minus1, SECOND_WAY) || !my_get_mixed(my_mixed_N_1, SECOND_WAY)) return 5;
    fwrite(s->code, 1, s->size, file);
    fclose(file);
    printf("%s %u %u %u", s->entry, s->workgroup_size[0], s->workgroup_size[1], s->workgroup_size[2]);
    printf(", shared %u, push %u\n", (unsigned)s->shared_memory_size, s->push_constant_size);
    for (i = 0; i < s->binding_count; i++) {
        const my_binding *b = &s->bindings[i];
        printf("%u.%u %s %s[%u]%s\n", b->set, b->binding, type_name(b->type), b->name, b->count,
               b->written ? " w" : "");
    }
    for (i = 0; i < s->push_constant_count; i++)
        printf("push %s %u+%u\n", s->push_constants[i].name, s->push_constants[i].offset,
               s->push_constants[i].size);
    for (i = 0; i < s->constant_count; i++)
        printf("constant %u %s %#x\n", s->constants[i].id, s->constants[i].name,
               (unsigned)s->constants[i].bits);
    for (i = 0; s->features[i]; i++) puts(s->features[i]);
    return 0;
}
"""
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror"]
C, CXX = ["cc", "-std=c99", *STRICT], ["c++", "-std=c++11", *STRICT]


@pytest.fixture
def export(project, tmp_path, monkeypatch):
    monkeypatch.setenv("VKILN_CACHE", str(tmp_path.parent / "export-cache"))  # compile once for all tests
    project.write("kernel.toml", MANIFEST)
    project.write("mixed.comp", MIXED)
    project.write("filter.cl", FILTER)
    project.source("k.comp", "count")
    assert project.build()[2] == 0
    monkeypatch.chdir(tmp_path)
    return lambda *words: main(["export", str(project.out), "--prefix", "my", "-o", *words])


@pytest.mark.parametrize(
    ("output", "commands"),
    [
        ("shaders.h", [[*C, "main.c"]]),
        ("shaders.h", [[*CXX, "main.c"]]),
        ("shaders.c", [[*C, "-c", "shaders.c"], [*CXX, "main.c", "shaders.o"]]),
        ("shaders.cpp", [[*CXX, "-c", "shaders.cpp"], [*C, "main.c", "shaders.o"]]),
    ],
)
def test_a_program_reads_each_variants_interface(project, export, tmp_path, output, commands):
    assert export(output) == 0
    first, second = re.findall(r"my_mixed_way_a_b\w*", (tmp_path / "shaders.h").read_text())
    (tmp_path / "main.c").write_text(f"#define FIRST_WAY {first}\n#define SECOND_WAY {second}\n{DESCRIBE}")
    for command in commands:
        subprocess.run(command, check=True)
    assert subprocess.check_output(["./a.out", "mixed", "N=-1"], text=True).splitlines() == [
        "main 32 2 1, shared 128, push 16",
        "0.0 STORAGE_BUFFER data[1] w",
        "0.1 UNIFORM_BUFFER bias[1]",
        "0.2 STORAGE_IMAGE target[1] w",
        "1.0 COMBINED_IMAGE_SAMPLER pictures[3]",
        "1.1 SAMPLED_IMAGE plain[1]",
        "1.2 SAMPLER nearest[1]",
        "1.3 UNIFORM_TEXEL_BUFFER texels[1]",
        "1.4 STORAGE_TEXEL_BUFFER stored[1]",
        "push n 0+4",
        "push at 8+8",
        "constant 3 BLOCK 0x20",
        "constant 5 GAIN 0x3fc00000",
        "shaderFloat16",
        "shaderStorageImageWriteWithoutFormat",
        "storageBuffer16BitAccess",
    ]
    assert (tmp_path / "module.spv").read_bytes() == project.shader("mixed", N=-1).spirv
    opencl = subprocess.check_output(["./a.out", "filter", ""], text=True).splitlines()
    assert opencl[0].startswith("apply 8 4 1,")
    assert opencl[1:3] == ["0.0 STORAGE_IMAGE target[1] w", "0.1 STORAGE_BUFFER x[1]"]
    assert "VK_KHR_shader_non_semantic_info" in opencl


def test_mistakes_do_not_compile(export, tmp_path):
    export("shaders.c")

    def compiles(expression):
        (tmp_path / "use.cpp").write_text(f'#include "shaders.h"\nconst my_shader *use = {expression};\n')
        return subprocess.run(["c++", "-fsyntax-only", "use.cpp"], capture_output=True).returncode == 0

    assert compiles("my_get_mixed(my_mixed_N_1, my_mixed_way________)")
    assert not compiles("my_get_mixd(my_mixed_N_1, my_mixed_way________)")
    assert not compiles("my_get_mixed(my_mixed_N_3, my_mixed_way________)")
    assert not compiles("my_get_mixed(my_mixed_way________, my_mixed_N_1)")
    assert not compiles("my_get_mixed(my_mixed_N_1, my_mixed_way_a_b)")  # it could mean either value


def test_stripped_modules_are_valid_and_keep_their_tables(export, tmp_path):
    export("whole")
    export("stripped", "--strip")
    export("shaders.c", "--strip")
    assert b"secret_local" in (tmp_path / "whole" / "mixed.N=1.way=a-b.spv").read_bytes()
    assert "secret_local" not in (tmp_path / "shaders.c").read_text()
    for path in (tmp_path / "stripped").glob("*.spv"):
        spirv_tools.validate(spirv := path.read_bytes(), "vulkan1.2")
        assert not re.search("OpName|OpMemberName|OpString|OpSource", spirv_tools.disassemble(spirv))
        facts = json.loads(path.with_suffix(".json").read_bytes())
        whole = json.loads((tmp_path / "whole" / path.name).with_suffix(".json").read_bytes())
        assert facts["sha256"] == hashlib.sha256(spirv).hexdigest()
        assert facts["pipeline"]["bindings"] == whole["pipeline"]["bindings"]
        assert "VK_KHR_shader_non_semantic_info" not in facts["pipeline"]["features"]


def test_only_files_that_change_are_written(project, export, tmp_path):
    def times():
        for output in "out/spv", "out/one.h", "out/two.c":
            assert export(output) == 0
        return {p.name: (p.stat().st_ino, p.stat().st_mtime_ns) for p in tmp_path.glob("out/**/*.*")}

    before = times()
    assert times() == before
    project.source("k.comp", "count + 1")
    project.build()
    changed = {name for name, time in times().items() if time != before[name]}
    assert changed == {"shader.count=1.spv", "shader.count=1.json", "one.h", "two.c"}


def test_exporting_again_repairs_files_and_follows_options(export, tmp_path):
    def contents(*flags):
        assert export("a.c", *flags) == 0
        return [(tmp_path / name).read_text() for name in ("a.h", "a.c")]

    whole = contents()
    for name, text in zip(("a.h", "a.c"), whole, strict=True):
        (tmp_path / name).write_text(text.replace("const", "", 1))
        assert contents() == whole
    assert contents("--strip")[1] != whole[1]
    assert "other_find" in contents("--strip", "--prefix", "other")[0]


def test_a_source_file_does_not_replace_the_users_header(export, tmp_path):
    (tmp_path / "mine.h").write_text("mine")
    assert export("mine.c") == 2
    assert (tmp_path / "mine.h").read_text() == "mine"
    assert not (tmp_path / "mine.c").exists()


def test_exporting_loads_no_vulkan(project, export):
    script = "import sys, vkiln.cli; assert not vkiln.cli.main(); assert 'vulkan' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "export", project.out, "-o", "a.c"], check=True)


@given(st.lists(st.tuples(st.binary(max_size=8), st.sampled_from([1, 1, 700, 4001])), max_size=4))
def test_pieces_spell_their_bytes(runs):
    data, spelt = b"".join(run * times for run, times in runs), b""
    for size, text in c_text.pieces(data):
        is_string = text.startswith('"')  # C's octal escapes are also Python's
        piece = ast.literal_eval(f"b{text}") + b"\0" if is_string else bytes(json.loads(f"[{text[1:-1]}]"))
        assert size == len(piece) <= 4095
        assert "?" not in text and len(text) <= 16380
        spelt += piece
    assert spelt == data


@given(st.sets(st.lists(st.text("a_.-1é", max_size=2), min_size=2, max_size=3).map(tuple), max_size=30))
def test_identifiers_are_distinct(words):
    names = c_text.identifiers([(kind, each) for kind in "xy" for each in words], ["a_a"]).values()
    assert len({*names, "a_a"}) == 2 * len(words) + 1
    assert all(re.fullmatch(r"\w+", name, re.ASCII) for name in names)
