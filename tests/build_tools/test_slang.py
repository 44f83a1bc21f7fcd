"""HLSL and Slang: what they compute, what they depend on, and what they say of mistakes."""

import codecs
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.errors import CompileError, ManifestError, ToolchainError
from vkiln.build_tools.languages.slang import library, messages
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import Sources
from vkiln.build_tools.toolchain.spirv_tools import disassemble
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.reflection import reflect
from vkiln.runtime.sampler import Sampler

STORE = """RWStructuredBuffer<uint> data;
{head}
[numthreads(1, 1, 1)]
void store() {{ data[0] = {value}; }}
"""
both = pytest.mark.parametrize("language", ["hlsl", "slang"])


@pytest.fixture
def translate(project):
    def compiled(text, language="hlsl", **settings):
        recipe = Recipe(project.write(f"k.{language}", text), language, **settings)
        return compile_variant(recipe, {}, Sources(recipe))

    return compiled


def declare(project, language, value, head="", settings=""):
    project.write(f"k.{language}", STORE.format(head=head, value=value))
    project.write("kernel.toml", f'[k]\nsource = "k.{language}"\naxes.N = [1, 2]\n{settings}\n')


def stored(dev, project, n):
    data = dev.empty(1, np.uint32)
    dev.run(dev.kernel(project.shader(N=n)).bind(data=data, grid=1))
    return np.asarray(data).item()


def slots(spirv):
    return {buffer.names[0]: (buffer.set, buffer.binding) for buffer in reflect(spirv).entry().buffers}


def test_includes_are_never_stale(dev, project):
    declare(project, "hlsl", "BASE + N", '#include "base.h"', 'include = ["near", "far/deep"]')
    project.write("far/deep/base.h", '#include "../up.h"')
    project.write("far/up.h", "#define BASE 100")
    assert (project.build(), stored(dev, project, 2)) == ((2, 0, 0), 102)
    project.write("unrelated.h", "")
    assert project.build() == (0, 2, 0)
    project.write("far/up.h", "#define BASE 200")
    assert (project.build(), stored(dev, project, 1)) == ((2, 0, 0), 201)
    shadow = project.write("near/base.h", "#define BASE 300")
    assert (project.build(), stored(dev, project, 1)) == ((2, 0, 0), 301)
    shadow.unlink()
    assert (project.build(), stored(dev, project, 1)) == ((0, 2, 0), 201)


def test_imports_are_never_stale(dev, project):
    declare(project, "slang", "base() + N", "import util.base_value;", 'include = ["lib"]')
    project.write("lib/util/base-value.slang", "import inner; uint base() { return inner() * N; }")
    for folder, number in ("lib", 100), ("lib", 200), ("lib/util", 300):
        project.write(f"{folder}/inner.slang", f"uint inner() {{ return {number}; }}")
        assert (project.build(), stored(dev, project, 2)) == ((2, 0, 0), 2 * number + 2)


def test_a_header_reached_by_two_paths_is_included_once(project, translate):
    project.write("inc/once.h", "#pragma once\nuint seven() { return 7; }")
    project.write("empty.h", "")
    head = '#include "../shaders/inc/once.h"\n#include <once.h>\n#include "empty.h"'
    assert not translate(STORE.format(head=head, value="seven()"), include=(project.folder / "inc",)).warnings


@pytest.mark.parametrize("flags", [(), ("-g",)])
def test_the_bytes_do_not_depend_on_the_folder_or_the_editor(tmp_path, monkeypatch, flags):
    modules = set()
    for folder, start, end in ("a", b"", b"\n"), ("b é/c", codecs.BOM_UTF8, b"\r\n"):
        (place := tmp_path / folder).mkdir(parents=True)
        monkeypatch.chdir(place)
        texts = {"k.slang": STORE.format(head="import m;", value="f()"), "m.slang": "uint f() {\nreturn 1; }"}
        for name, text in texts.items():
            (place / name).write_bytes(start + text.encode().replace(b"\n", end))
        recipe = Recipe(place / "k.slang", "slang", flags=flags)
        modules.add(compile_variant(recipe, {}, Sources(recipe)).spirv)
    assert len(modules) == 1


def test_messages_name_the_file_and_line(project, translate):
    header = project.write("../common/bad.h", "\n\nuint f() { return nonsense; }")
    with pytest.raises(CompileError) as error:
        translate(STORE.format(head='#include "../common/bad.h"', value="f()"))
    assert str(error.value) == f"{header}:3:19: error: undefined identifier 'nonsense'. [30015]"
    [warning] = translate(STORE.format(head="", value="1.5")).warnings.splitlines()
    assert warning.startswith(f"{project.folder}/k.hlsl:4:26: warning: implicit conversion")
    with pytest.raises(CompileError, match="implicit conversion"):
        translate(STORE.format(head="", value="1.5"), flags=("-warnings-as-errors=all",))


@given(
    st.lists(
        st.text("E1\t\r x") | st.sampled_from(["E1\terror\tf\t1\t2\t3\t4\tx", "E\tspan\t\t0\t0\t0\t0\t"])
    )
)
def test_any_log_can_be_read(lines):
    log = "\n".join(lines)
    assert bool(messages.parse(log)) == bool(log.strip("\n"))


@both
def test_entry_picks_a_kernel_with_only_its_own_buffers(dev, translate, language):
    second = "RWStructuredBuffer<uint> other; [numthreads(2, 1, 1)] void second() { other[0] = 5; }"
    text = STORE.format(head=second, value=1)
    with pytest.raises(CompileError, match=r"kernels second, store. Pick one with entry"):
        translate(text, language)
    with pytest.raises(CompileError, match="entry point name 'third'"):
        translate(text, language, entry="third")
    with pytest.raises(CompileError, match="no compute entry point"):
        translate("void f() {}", language)
    kernel, other = dev.kernel(translate(text, language, entry="second").spirv), dev.empty(1, np.uint32)
    dev.run(kernel.bind(other=other, grid=1))
    dev.run(kernel.bind(other=other, data=other, grid=1))
    assert (np.asarray(other).item(), kernel.local_size) == (5, (2, 1, 1))


def test_other_stages_in_the_file_are_left_out(dev, translate):
    head = 'Texture2D t; [shader("fragment")] float4 paint() : SV_Target { return t.Load(int3(0)); }'
    data = dev.empty(1, np.uint32)
    dev.run(dev.kernel(translate(STORE.format(head=head, value=3), "slang").spirv).bind(data=data, grid=1))
    assert np.asarray(data).item() == 3


REGISTERS = """
StructuredBuffer<float> x : register(t{t});
RWStructuredBuffer<float> y : register(u0);
cbuffer Scale : register(b{b}) {{ float factor; }}
[numthreads(4, 1, 1)] void CSMain(uint i : SV_DispatchThreadID) {{ y[i] = factor * x[i]; }}
"""


@pytest.mark.parametrize(
    ("t", "b", "flags", "bindings"),
    [
        (1, 2, (), (1, 0, 2)),
        (0, 0, (), (100, 300, 0)),
        (0, 0, ("-warnings-disable=39001",), (100, 300, 0)),
        (0, 0, ("-warnings-as-errors=all",), (100, 300, 0)),
        (0, 0, ("-fvk-t-shift=1", "-fvk-u-shift=2,0", "-fvk-b-shift=0"), (1, 2, 0)),
    ],
)
def test_registers_get_bindings_of_their_own(dev, translate, t, b, flags, bindings):
    spirv, warnings, _ = translate(REGISTERS.format(t=t, b=b), flags=flags)
    assert not warnings
    assert slots(spirv) == {name: (0, n) for name, n in zip(["x", "y", "Scale"], bindings, strict=True)}
    x, y = dev.array([1, 2, 3, 4], np.float32), dev.empty(4)
    dev.run(dev.kernel(spirv).bind(x=x, y=y, Scale=dev.array([3], np.float32), grid=4))
    assert np.asarray(y).tolist() == [3, 6, 9, 12]


def test_a_binding_stays_where_it_is_in_a_variant_that_uses_fewer_buffers(translate):
    assert slots(translate(REGISTERS.format(t=0, b=0).replace("factor * x[i]", "1")).spirv) == {"y": (0, 300)}


def test_bindings_that_still_collide_are_refused(translate):
    with pytest.raises(CompileError, match=r"both on binding|conflicting"):
        translate(REGISTERS.format(t=0, b=0), flags=("-fvk-t-shift=1",))
    views = """[[vk::binding(0)]] RWStructuredBuffer<uint> a; [[vk::binding(0)]] RWStructuredBuffer<float> b;
        [numthreads(1, 1, 1)] void main() { a[0] = 1; b[1] = 1; }"""
    with pytest.raises(CompileError, match="a and b are both on binding 0"):
        translate(views)
    assert reflect(translate(views, flags=("-Wno-39001",)).spirv).entry().buffers[0].names == ("a", "b")


def test_a_vulkan_binding_is_never_moved(translate):
    text = "#ifdef __spirv__\n[[vk::binding(5, 1)]]\n#endif" + REGISTERS.format(t=0, b=1)
    assert slots(translate(text).spirv) == {"x": (1, 5), "y": (0, 0), "Scale": (0, 1)}
    with pytest.raises(CompileError, match="both on binding 0"):
        translate(text.replace("b1", "b0"))
    with pytest.raises(CompileError, match="when registers are shifted"):
        translate(text, flags=("-fvk-u-shift=8",))


def test_a_stray_attribute_on_a_helper_does_not_crash_the_compiler(translate):
    text = STORE.format(head="[numthreads(1, 1, 1)] bool f(float4 v) { return v.x > 0; }", value="f(1.0)")
    with pytest.raises(CompileError, match="Pick one"):
        translate(text)
    assert slots(translate(text, entry="store").spirv) == {"data": (0, 0)}


MATRICES = """{head}
struct Item {{ {order} float4x4 m; }};
StructuredBuffer<Item> items;
RWStructuredBuffer<float4> y;
[numthreads(1, 1, 1)] void main(uniform float4 v, uniform float2x4 pushed) {{
    y[0] = mul(items[0].m, v);
    y[1] = mul(pushed, v).xyxy;
}}"""


@both
@pytest.mark.parametrize(
    ("head", "order", "flags", "by_rows"),
    [
        ("", "", (), False),
        ("#pragma pack_matrix(column_major)", "", (), False),
        ("", "row_major", (), True),
        ("#pragma pack_matrix(row_major)", "", ("-matrix-layout-row-major",), True),
    ],
)
def test_matrices_are_column_major_unless_told(dev, translate, language, head, order, flags, by_rows):
    kernel = dev.kernel(translate(MATRICES.format(head=head, order=order), language, flags=flags).spirv)
    m, v, y = np.arange(16, dtype=np.float32).reshape(4, 4), np.float32([1, 10, 100, 1000]), dev.empty(8)
    items = dev.array((m if by_rows else m.T).ravel())
    dev.run(kernel.bind(items=items, y=y, v=v, pushed=m[2:], grid=1))
    assert np.asarray(y).tolist() == [*m @ v, *m[2:] @ v, *m[2:] @ v]


@pytest.mark.parametrize("flags", [(), ("-Wno-15601",), ("-warnings-disable=15601",)])
def test_a_pragma_that_slang_would_ignore_is_refused(translate, flags):
    with pytest.raises(CompileError, match=r"k.hlsl:1:\d+: error: Slang ignores #pragma pack_matrix"):
        translate(MATRICES.format(head="#pragma pack_matrix(row_major)", order=""), flags=flags)


@pytest.mark.parametrize(
    ("language", "flags", "offset", "size"),
    [("hlsl", (), 4, 16), ("hlsl", ("-fvk-use-gl-layout",), 16, 32), ("slang", (), 16, 32)],
)
def test_structs_are_packed_by_the_rules_of_each_language(dev, translate, language, flags, offset, size):
    text = """struct Body { float mass; float3 speed; };
        StructuredBuffer<Body> bodies; ConstantBuffer<Body> wind; RWStructuredBuffer<float> y;
        [numthreads(2, 1, 1)] void main(uint i : SV_DispatchThreadID) {
            y[i] = bodies[i].mass * bodies[i].speed.z + wind.speed.x;
        }"""
    body = np.dtype(
        {"names": ["mass", "speed"], "formats": ["f4", "3f4"], "offsets": [0, offset], "itemsize": size}
    )
    bodies, y = np.array([(2, [3, 4, 5]), (6, [7, 8, 9])], body), dev.empty(2)
    kernel = dev.kernel(translate(text, language, flags=flags).spirv)
    dev.run(kernel.bind(bodies=dev.array(bodies), wind=dev.array(bodies[1:]), y=y, grid=2))
    assert np.asarray(y).tolist() == [17, 61]


def test_hlsl_is_laid_out_as_by_dxc_or_refused(translate):
    def strides(item, constants, *flags):
        text = f"""struct S {{ {item} }}; RWStructuredBuffer<S> s; cbuffer C {{ float a; {constants} }}
            [numthreads(1, 1, 1)] void main() {{ s[0].v = a; }}"""
        items, constant = reflect(translate(text, flags=flags).spirv).entry().buffers
        return items.stride, constant.layouts[0].members[-1].offset

    assert strides("float3 v;", "float4 b;") == (16, 16)
    assert strides("float4 v; float w;", "float3x3 m; float b;") == (32, 64)
    assert strides("float4 v;", "float2 b;") == (16, 4)
    assert strides("float3 v;", "float2 b;", "-fvk-use-dx-layout") == (12, 4)
    with pytest.raises(CompileError, match="cannot lay out C, s as dxc does"):
        strides("float3 v;", "float2 b;")


@both
@pytest.mark.parametrize("optimize", [False, True])
def test_every_kind_of_argument_binds_by_name(dev, translate, language, optimize):
    text = """ByteAddressBuffer raw; RWStructuredBuffer<float> spare; uniform float loose;
        struct Block { ByteAddressBuffer table; }; ParameterBlock<Block> block;
        [[vk::constant_id(7)]] const float BIAS = 0;
        [numthreads(2, 1, 1)]
        void main(uint i : SV_DispatchThreadID, uniform RWStructuredBuffer<float> y, uniform float w[2]) {
            y[i] = w[i] * asfloat(raw.Load(4 * i)) + raw.Load<float>(8) + asfloat(block.table.Load(0));
            y[i] += loose + BIAS + WaveActiveMax(0.0);
        }"""
    spirv, warnings, _ = translate(text, language, optimize=optimize)
    assert reflect(spirv).language == language
    kernel, x, y = dev.kernel(spirv, constants={"BIAS": 0.5}), dev.array([1, 2, 3], np.float32), dev.empty(2)
    given = {
        "raw": x,
        "block.table": x,
        "y": y,
        "w": [10, 100],
        "globalParams": dev.array([1000], np.float32),
    }
    dev.run(kernel.bind(given, grid=2))
    dev.run(kernel.bind(given, spare=x, grid=2))
    assert (np.asarray(y).tolist(), warnings) == ([1014.5, 1204.5], "")
    with pytest.raises(ArgumentError, match="y takes f32, not u32"):
        kernel.bind(given | {"y": y.view(np.uint32)}, grid=2)


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.1", "vulkan1.3"])
@pytest.mark.parametrize("value", ["p.a + p.b[1]", "23"])
def test_push_constants_may_be_given_whether_or_not_they_are_used(dev, translate, target, value):
    head = "struct P { uint a; uint b[2]; }; [[vk::push_constant]] P p;"
    kernel = dev.kernel(translate(STORE.format(head=head, value=value), target=target).spirv)
    dev.run(kernel.bind(data=(data := dev.empty(1, np.uint32)), a=3, b=[10, 20], grid=1))
    assert np.asarray(data).item() == 23


@pytest.mark.parametrize(
    ("flag", "message"),
    [("-O3", "key `optimize`"), ("-fp-mode", "Write -fp-mode=VALUE"), ("-fvk-use-dx-layot", "dx-layout")],
)
def test_a_bad_flag_is_refused(project, flag, message):
    declare(project, "slang", 1, settings=f'flags = ["{flag}"]')
    with pytest.raises(ManifestError, match=message):
        project.build()


def test_without_slangpy_the_message_says_what_to_install(project, monkeypatch):
    monkeypatch.setattr(library, "find_spec", lambda name: None)
    declare(project, "hlsl", 1)
    with pytest.raises(ToolchainError, match=r"pip install 'vkiln\[slang\]'"):
        project.build()
    project.kernel("k.comp")
    assert project.build() == (2, 0, 0)


def test_compiling_loads_neither_slangpy_nor_vulkan(project):
    program = """import sys, vkiln.build_tools.compiler as compiler
compiler.compile_glsl(sys.argv[1])
assert not {"slangpy", "vulkan"} & set(sys.modules)"""
    source = project.write("k.hlsl", STORE.format(head="", value=1))
    subprocess.run([sys.executable, "-c", program, source], check=True)


@pytest.mark.parametrize("reads", [False, True])
def test_textures_need_reads_without_a_format_only_if_they_read(dev, translate, reads):
    spirv = translate(f"""
        Texture2D x : register(t0); SamplerState s : register(s0); RWTexture2D<float4> y : register(u0);
        [numthreads(1, 1, 1)] void main(uint2 i : SV_DispatchThreadID) {{
            y[i] = x.SampleLevel(s, float2(1.25, 0.5), 0){" + y[i]" * reads};
        }}""").spirv
    assert ("StorageImageReadWithoutFormat" in disassemble(spirv)) == reads
    x, y = dev.image(np.float32([[3, 4]])), dev.image(np.float32([[10]]))
    dev.run(dev.kernel(spirv).bind(x=x, s=Sampler(address="repeat"), y=y, grid=1))
    assert np.asarray(y).item() == 3 + 10 * reads
