"""Arrays whose records or rows must agree with the shader's layout, and OpenCL C's structs by value."""

from array import array
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkiln.runtime.errors import ArgumentError, Error
from vkiln.runtime.reflection import reflect

TYPES = ("EXT_shader_explicit_arithmetic_types", "EXT_scalar_block_layout")
XYZ = [("x", "f4"), ("y", "f4"), ("z", "f4")]


def record(itemsize, **members):
    formats, offsets = zip(*members.values(), strict=True)
    return np.dtype({"names": list(members), "formats": formats, "offsets": offsets, "itemsize": itemsize})


def glsl(members, structs="", layout="std430"):
    return f"{structs} layout(binding = 0, {layout}) buffer B {{ {members} }} x; void main() {{}}"


def opencl(kind, use="x[1]", types=""):
    return f"{types} kernel void k(global {kind} *x) {{ {use} = 1; }}"


VEC3 = [glsl("vec3 v[];"), opencl("float3"), opencl("point", types="typedef float3 point;")]
BODY = [
    glsl("Body b[];", "struct Body { int id; vec3 at; vec4 mass; };"),
    opencl("Body", "x[1].at.y", "typedef struct { int id; float3 at; float4 mass; } Body;"),
]
PAIR = [
    glsl("Pair p[];", "struct Pair { float a; float b; };"),
    opencl("struct Pair", "x[1].b", "struct Pair { float a, b; };"),
]
HEADED = [glsl("uint count; vec3 v[];")]
BODY_MEMBERS = {"id": ("i4", 0), "at": ("3f4", 16), "mass": ("4f4", 32)}


def cases(*rows):
    return [(source, *rest) for sources, *rest in rows for source in sources]


def bind(dev, compiled, source, shape, dtype):
    return dev.kernel(compiled(source, *TYPES)).bind(x=dev.empty(shape, dtype), groups=1)


@pytest.mark.parametrize(
    ("source", "shape", "dtype", "message"),
    cases(
        (VEC3, 4, XYZ, "16 bytes apart, but the records have 12"),
        (VEC3, (4, 3), "f32", "16 bytes apart, but the rows have 12"),
        (VEC3, (2, 4, 3), "f32", "rows have 12"),
        (VEC3, (4, 5), "f32", "rows have 20"),
        (VEC3, 4, [("v", "4i4")], "reads f32 at byte 0, but the records have s32"),
        (BODY, 2, [("id", "i4"), ("at", "3f4"), ("mass", "4f4")], "48 bytes apart, but the records have 32"),
        (BODY, 2, record(48, **BODY_MEMBERS | {"at": ("3f4", 4)}), "at is at byte 16, but .* at 4"),
        (BODY, 2, record(48, a=("i4", 0), b=("3f4", 4), c=("4f4", 32)), "reads f32 at byte 16.*byte 4"),
        (BODY, 2, record(48, **BODY_MEMBERS | {"id": ("f4", 0)}), r"reads s32 at byte 0 \(id\).* have f32"),
        (BODY, 2, record(48, **BODY_MEMBERS | {"id": ("i8", 0)}), "have s64"),
        (BODY, 2, record(48, **BODY_MEMBERS | {"mass": ("2f8", 32)}), "have f64"),
        (PAIR, 2, [("b", "f4"), ("a", "f4")], "a is at byte 0, but the records have it at 4"),
        (PAIR, 2, [("a", "f8"), ("b", "f8")], "have f64"),
        (HEADED, 4, XYZ, "16 bytes apart from byte 16"),
        (HEADED, (), [("count", "u4"), ("v", "f4", (4, 4))], "v is at byte 16"),
        (HEADED, (), record(64, count=("u4", 0), v=("(4,3)f4", 16)), "16 bytes apart.* 12"),
        ([glsl("mat3 m[];")], (4, 3, 3), "f32", "48 bytes apart, but the rows have 36"),
        ([glsl("vec2 v[4];", layout="std140")], (8, 2), "f32", "16 bytes apart, but the rows have 8"),
        ([glsl("vec4 v[];"), opencl("float4")], 4, XYZ, "16 bytes apart, but the records have 12"),
        ([glsl("float f[];"), opencl("float")], 4, [("a", "f8")], "holds f32, but the records hold f64"),
        ([glsl("float gain; uint n;")], (), [("p", "u4"), ("q", "f4")], "reads f32 at byte 0"),
    ),
)
def test_a_layout_that_would_be_misread_is_refused(dev, compiled, source, shape, dtype, message):
    with pytest.raises(ArgumentError, match=message):
        bind(dev, compiled, source, shape, dtype)


@pytest.mark.parametrize(
    ("source", "shape", "dtype"),
    cases(
        *((VEC3, shape, "f32") for shape in [12, (4, 4), (2, 8), (2, 3, 4), (1, 3)]),
        (VEC3, 4, [*XYZ, ("pad", "u4")]),
        (VEC3, 4, record(16, v=("3f4", 0))),
        (VEC3, 1, XYZ),
        (VEC3, 2, [("two", "f4", (2, 4))]),
        (BODY, 2, record(48, **BODY_MEMBERS)),
        (BODY, 2, [("id", "i4"), ("gap", "3f4"), ("at", "4f4"), ("mass", "4f4")]),
        (BODY, 2, [("bytes", "V48")]),
        (BODY, 96, "u8"),
        (BODY, (2, 12), "f32"),
        (PAIR, (3, 5, 2), "f32"),
        (PAIR, 2, [("z", "c8")]),
        (HEADED, (), record(80, count=("u4", 0), v=("(4,4)f4", 16))),
        (HEADED, 5, [*XYZ, ("w", "u4")]),
        ([glsl("vec3 v[];", layout="scalar"), glsl("vec4 v[];"), glsl("float f[];")], (4, 3), "f32"),
        ([glsl("vec3 v[];", layout="scalar"), glsl("float f[];"), opencl("float")], 4, XYZ),
        ([glsl("uint words[];"), opencl("uint"), opencl("uchar")], 4, [("a", "f8"), ("b", "u1")]),
        ([glsl("P p[];", "struct P { float f; uint rgba; };")], 4, [("f", "f4"), ("rgba", "4u1")]),
        ([glsl("vec3 v[];") + "layout(binding = 0) buffer F { float f[]; };"], (4, 3), "f32"),
    ),
)
def test_right_and_raw_views_are_taken(dev, compiled, source, shape, dtype):
    assert bind(dev, compiled, source, shape, dtype).groups == (1, 1, 1)


STRUCTS = """
typedef float real;
typedef struct { int a; float b[3]; } Listed;
typedef struct { int a; real b __attribute__((aligned(16))); } Aligned;
struct __attribute__((packed)) Tight { int i; short s; char c; };
typedef struct {
  char c; struct { uchar u; short s; } in[2]; float3 v; enum { NO = -1 } e; union { int i; float f; } u;
} Mixed;
"""
AS_WORDS = ("-pod-pushconstant=0",)


def echo(dev, spirv, value):
    out = dev.zeros(8)
    dev.run(dev.kernel(spirv).bind(out=out, before=1, s=value, after=2, grid=1))
    first, last, *members = np.asarray(out).tolist()
    assert (first, last) == (1, 2)
    return members


def by_value(kind, *members, types=STRUCTS):
    stores = "".join(
        f"out[{index}] = {member};" for index, member in enumerate(["before", "after", *members])
    )
    return f"{types} kernel void k(global float *out, char before, {kind} s, short after) {{ {stores} }}"


LISTED, ALIGNED = by_value("Listed", "s.a", "s.b[2]"), by_value("Aligned", "s.a", "s.b")
MIXED = by_value("Mixed", "s.c", "s.in[1].s", "s.v.z", "s.e", "s.u.f")
MIXED_VALUE = {
    "c": -3,
    "in": [(0, 0), {"u": 255, "s": -300}],
    "v": [1, 2, 3],
    "e": -1,
    "u": {"f": 2},
}


@pytest.mark.parametrize(
    ("source", "flags", "value", "expected"),
    [
        (LISTED, (), (-1, (0, 0, 2)), [-1, 2]),
        (LISTED, (), np.array([(-1, (0, 0, 2))], [("a", "i8"), ("b", "3f8")]), [-1, 2]),
        *((ALIGNED, flags, (-1, 2), [-1, 2]) for flags in [(), AS_WORDS]),
        (ALIGNED, (), {"b": 2, "a": -1}, [-1, 2]),
        (ALIGNED, (), np.array((2, 0, -1), [("b", "f4"), ("pad", "u4"), ("a", "i4")])[()], [-1, 2]),
        (ALIGNED, (), np.array((-1, 2), "i4,f4"), [-1, 2]),
        (by_value("struct Tight", "s.i", "s.s", "s.c"), (), (-1, -2, -3), [-1, -2, -3]),
        (by_value("real", "s"), AS_WORDS, 2, [2]),
        (MIXED, (), MIXED_VALUE, [-3, -300, 3, -1, 2]),
    ],
)
def test_structs_arrive_as_declared(dev, compiled, source, flags, value, expected):
    assert echo(dev, compiled(source, flags=flags), value)[: len(expected)] == expected


def test_a_misaligned_member_is_refused_with_its_line(compiled):
    types = "struct __attribute__((packed)) Odd { char c; int i; };"
    with pytest.raises(Error, match=r"kernel.cl:1:.*must be aligned"):
        compiled(by_value("struct Odd", "s.i", types=types))


def test_declared_types_survive_the_optimiser(dev, compiled):
    assert echo(dev, compiled(ALIGNED, optimize=True), {"a": 3, "b": 4})[:2] == [3, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"c": 128}, r"s\.c=128 is out of range for s8"),
        ({"in": [(-1, 0), (0, 0)]}, r"s\.in\[0\]\.u=-1 is out of range for u8"),
        ({"v": [1, 2, 3, 4]}, "takes 3 values, not 4"),
        ({"u": {"i": 1, "f": 1}}, "exactly one of i, f"),
        ({"u": (1.5,)}, r"s\.u\.i must be an integer"),
    ],
)
def test_members_are_checked(dev, compiled, changes, message):
    with pytest.raises(ArgumentError, match=message):
        echo(dev, compiled(MIXED), MIXED_VALUE | changes)


def test_a_module_without_declared_types_refuses_what_it_would_misread(dev):
    """vkiln 0.1.0 built this from LISTED, with -pod-pushconstant=0."""
    listed = Path(__file__).with_name("struct_from_0_1_0.spv")
    for value in [(-1, (0, 0, 2)), (1, 2, 3, 4)]:
        with pytest.raises(ArgumentError, match="has no type in the module"):
            echo(dev, listed, value)
    assert echo(dev, listed, np.array((-1, (0, 0, 2)), [("a", "i4"), ("b", "3f4")]))[:2] == [-1, 2]


def test_a_plain_struct_needs_no_declared_types(dev, compiled):
    spirv = compiled(by_value("P", "s.a", "s.b", types="typedef struct { int a; float b; } P;"))
    assert echo(dev, spirv.replace(b"vkiln.parameter", b"other.extension"), (-1, 2))[:2] == [-1, 2]


def test_values_around_a_struct_in_a_uniform_buffer(dev, compiled):
    assert echo(dev, compiled(ALIGNED, flags=("-pod-ubo",)), (3, 4))[:2] == [3, 4]
    large = by_value("Large", "s.a[0]", "s.a[39]", types="typedef struct { float a[40]; } Large;")
    assert echo(dev, compiled(large), [range(1, 41)])[:2] == [1, 40]


SCALARS = ["char", "uchar", "short", "ushort", "int", "long", "float"]


@given(
    st.lists(
        st.tuples(st.sampled_from(SCALARS), st.integers(0, 3), st.integers(0, 100)),
        min_size=1,
        max_size=5,
    )
)
@settings(max_examples=8)
def test_any_struct_arrives(dev, compiled, members):
    declarations = "".join(f"{kind} m{i}{f'[{n}]' * bool(n)};" for i, (kind, n, _) in enumerate(members))
    reads = [f"s.m{i}{f'[{n - 1}]' * bool(n)}" for i, (_, n, _) in enumerate(members)]
    spirv = compiled(by_value("S", *reads, types=f"typedef struct {{ {declarations} }} S;"))
    value = [[0] * (n - 1) + [number] if n else number for _, n, number in members]
    assert echo(dev, spirv, value)[: len(members)] == [number for *_, number in members]


@given(data=st.data())
@settings(max_examples=60)
def test_damaged_declarations_give_only_expected_errors(compiled, data):
    spirv = array("B", compiled(MIXED))
    start = spirv.tobytes().index(b"vkiln.parameter")
    spirv[start + data.draw(st.integers(18, 400))] = ord(data.draw(st.sampled_from('09-[]",e')))
    with suppress(Error):
        assert reflect(spirv.tobytes()).language == "opencl"
