"""OpenCL C that clspv alone compiles wrongly, or not at all, is right or is refused with its line."""

import re
import subprocess
import sys

import numpy as np
import pytest

from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.manifest.reader import load_kernels
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import Sources
from vkiln.build_tools.toolchain.spirv_tools import disassemble
from vkiln.runtime.errors import Error

INF = np.inf
# Whether a fault shows depends on the code around it.
SURROUNDINGS = {
    "alone": "kernel void k(PARAMETERS) { BODY }",
    "in a function": "void f(PARAMETERS) { BODY }\nkernel void k(PARAMETERS) { if (n) f(x, y, n); }",
    "in a loop": "kernel void k(PARAMETERS) { for (int r = 2; r < n; r++) { BODY } }",
}
SORT = """int v[3] = {x[0], x[1], x[2]};
    for (int i = 1; i < 3; i++) {
        int t = v[i], j = i - 1;
        while (j >= 0 && v[j] > t) { v[j + 1] = v[j]; j--; }
        v[j + 1] = t;
    }
    for (int i = 0; i < 3; i++) y[i] = v[i];"""
SWAP = """int u[64], w[64], *p = u, *q = w;
    for (int j = 0; j < 64; j++) p[j] = j ? 0 : x[0];
    for (int i = 0; i < n; i++) {
        q[0] = p[0];
        for (int j = 1; j < 64; j++) q[j] = p[j] + p[j - 1];
        int *t = p; p = q; q = t;
    }
    for (int j = 0; j < 5; j++) y[j] = p[j];"""
EACH = "for (int i = 0; i < 4; i++) {{ {} }}".format
# The type of x and y, the body, x, and the y that is right when n is 3.
FAULTS = {
    "sorted input": ("int", SORT, [1, 2, 3], [1, 2, 3]),
    "unsorted input": ("int", SORT, [3, 1, 2], [1, 2, 3]),
    "swapped pointers": ("int", SWAP, [1], [1, 3, 3, 1, 0]),
    "two comparisons": (
        "float",
        EACH("float a = x[i]; y[i] = (a > 0.0f && a < INFINITY) ? a : 1.0f;"),
        [-1, 0, 2, INF],
        [1, 1, 2, 1],
    ),
    "finite": ("float", EACH("y[i] = isfinite(x[i]) && x[i] > 0;"), [-1, np.nan, 2, INF], [0, 0, 1, 0]),
    "three-way": ("int", EACH("y[i] = (x[i] > n) - (x[i] < n);"), [-5, 2, 3, 4], [-1, -1, 0, 1]),
    "overflow": (
        "uint",
        EACH("y[i] = (ulong)x[i] * (uint)n > 0xffffffff;"),
        [0, 0x55555555, 0x55555556, 0xFFFFFFFF],
        [0, 0, 1, 1],
    ),
    "enqueued size": ("int", "y[0] = get_enqueued_local_size(0) + x[0];", [10], [11]),
    "closed form": ("int", "int s = 0; for (int j = 0; j < x[0]; j++) s += j; *y = s;", [100], [4950]),
    "walk": (
        "int",
        "global const int *p = x, *end = x + n; int s = 0; while (p != end) s += *p++; *y = s;",
        [1, 20, 300, 4000],
        [321],
    ),
}


@pytest.fixture
def build(tmp_path):
    def spirv(text, *flags, debug=False):
        (tmp_path / "k.cl").write_text(text, encoding="utf-8")
        recipe = Recipe(tmp_path / "k.cl", "opencl", (), flags=flags, preserve_nan=True, debug=debug)
        return compile_variant(recipe, {}, Sources(recipe)).spirv

    return spirv


def run(dev, spirv, y, local_size=1, **arguments):
    """Run one workgroup, and return what it leaves in y."""
    kernel, y = dev.kernel(spirv), dev.array(y)
    given = {
        name: dev.array(each) if isinstance(each, np.ndarray) else each for name, each in arguments.items()
    }
    given = {name: each for name, each in given.items() if name in kernel.arguments}
    dev.run(kernel.bind(given | {"y": y}, grid=local_size, local_size=local_size))
    return np.asarray(y).tolist()


@pytest.mark.parametrize("surrounding", SURROUNDINGS)
@pytest.mark.parametrize("fault", FAULTS)
def test_what_clspv_alone_gets_wrong_is_right(dev, build, fault, surrounding):
    name, body, x, right = FAULTS[fault]
    text = SURROUNDINGS[surrounding].replace("BODY", body)
    text = text.replace("PARAMETERS", f"global const {name} *x, global {name} *y, int n")
    dtype = {"int": np.int32, "uint": np.uint32, "float": np.float32}[name]
    assert run(dev, build(text), np.zeros(len(right), dtype), x=np.array(x, dtype), n=3) == right


@pytest.mark.parametrize(
    "flags",
    [["-O0"], ["-O1"], ["-O3"], ["-g"], ["-cl-std=CL1.2"], ["-cl-std=CL2.0", "-pod-ubo"], ["-arch=spir64"]],
    ids=" ".join,
)
def test_other_flags_are_right_too(dev, build, flags):
    text = (
        f"kernel void k(global const int *x, global int *y, int n) {{ {{ {SWAP} }} x = y, y += 5; {SORT} }}"
    )
    assert run(dev, build(text, *flags), np.zeros(8, np.int32), x=np.int32([1]), n=3) == [
        1,
        3,
        3,
        1,
        0,
        1,
        3,
        3,
    ]


@pytest.mark.parametrize(
    ("declared", "count"),
    [("uchar *s", 64), ("float *s", 16), ("int8 *s", 2), ("Pair *s", 8), ("int (*s)[8]", 2)],
)
def test_a_local_parameter_is_sized_in_its_declared_type(dev, build, declared, count):
    text = f"""typedef struct {{ float a; int b; }} Pair;
    kernel void k(global int *y, local {declared}) {{
        int me = get_local_id(0);
        y[me] = (size_t)(s + me);
        ((local int4 *)s)[me] = 4 * me + (int4)(0, 1, 2, 3);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = me; i < 16; i += 4) y[i] = ((local int *)s)[15 - i];
    }}"""
    assert run(dev, build(text), np.zeros(16, np.int32), 4, s=count) == list(range(15, -1, -1))


def test_long_vectors_and_arrays_are_passed_by_value(dev, build):
    text = """typedef struct { int first; short rest[3]; } Record;
    kernel void k(global int *y, char c, int8 v, Record r, int n) {
        y[0] = c, y[1] = v.s6, y[2] = v[n], y[3] = r.rest[n];
    }"""
    arguments = {"c": -3, "v": list(range(10, 18)), "r": (1, (2, 3, 4)), "n": 2}
    assert run(dev, build(text), np.zeros(4, np.int32), **arguments) == [-3, 16, 12, 4]
    text = "kernel void k(global int *y, char c, int8 v, int n) { y[0] = c, y[1] = v.s6, y[2] = v[n]; }"
    assert run(dev, build(text), np.zeros(3, np.int32), **arguments) == [-3, 16, 12]


def test_a_uniform_buffer_is_indexed_by_any_type(dev, build):
    text = """kernel void k(global int *y, constant int4 *x, int n) {
        *y = ((constant short *)x)[n] + x[1][n & 3];
    }"""
    x = np.arange(8, dtype=np.int32) * 0x10000 + 1
    assert run(dev, build(text, "-constant-args-ubo"), np.int32([0]), x=x, n=11) == [5 + 0x70001]


def test_arithmetic_on_int_needs_no_narrow_types(dev, build):
    spirv = build(
        "kernel void k(global int *y) { y[0] = (y[0] & 127) % 7 + (y[1] & 0x7fff) / (y[2] & 255); }"
    )
    assert not re.search(r"OpCapability Int(8|16)", disassemble(spirv))
    assert run(dev, spirv, np.int32([-1, 30000, 200]))[0] == 1 + 150


@pytest.mark.parametrize("body", ["y[1] = x[n];", "Row t = x[n]; t.v[n] += 0; y[1] = t;"])
def test_padded_records_are_copied_between_buffers(dev, build, body):
    text = f"""typedef struct {{ char c; double d; short v[3]; }} Row;
    kernel void k(global const Row *x, global Row *y, int n) {{ {body} }}"""
    x = np.zeros(3, np.dtype([("c", "i1"), ("d", "f8"), ("v", "i2", 3)], align=True))
    x[2] = (-7, 0.1, (1, -2, 3))
    c, d, v = run(dev, build(text), np.zeros_like(x), x=x, n=2)[1]
    assert (c, d, list(v)) == (-7, 0.1, [1, -2, 3])


@pytest.mark.parametrize(("lanes", "width"), [(3, 4), (8, 8), (16, 16)])
def test_buffers_hold_vectors_of_any_length(dev, build, lanes, width):
    text = f"""typedef float{lanes} V;
    kernel void k(global const V *x, global V *y, int n) {{ y[1] = x[n] + x[0][n]; }}"""
    x = np.arange(3 * width, dtype=np.float32).reshape(3, width)
    assert run(dev, build(text), np.zeros_like(x), x=x, n=2)[1][:lanes] == list(x[2, :lanes] + 2)


@pytest.mark.parametrize("standard", ["CL2.0", "CLC++"])
def test_a_generic_pointer_may_lead_to_any_address_space(dev, build, standard):
    text = """void bump(int *p) { *p += 10; }
    kernel void k(global int *y, int n) {
        local int shared[2];
        int own[2] = {1, 2};
        shared[1] = 3;
        for (int i = 0; i < n; i++) bump(i == 0 ? (int *)own + 1 : i < 3 ? (int *)shared + 1 : (int *)y + i);
        y[0] = own[1], y[1] = shared[1];
    }"""
    spirv = build(text, f"-cl-std={standard}", "-pod-ubo")
    assert run(dev, spirv, np.zeros(4, np.int32), n=4) == [12, 23, 0, 10]


@pytest.mark.parametrize("where", ["kernel", "function"])
def test_restrict_does_not_hide_what_others_wrote_before_a_barrier(dev, build, where):
    parameters = "global int *restrict y, local int *restrict s"
    body = """int me = get_local_id(0);
        s[me] = me, y[me] = 1;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        int first = s[0];
        y[4 + me] = y[me ^ 1];
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (me == 3) s[0] = 50;
        y[me] = first;
        barrier(CLK_LOCAL_MEM_FENCE);
        y[8 + me] = s[0];
        barrier(CLK_LOCAL_MEM_FENCE);
        s[me] = 7;
        barrier(CLK_LOCAL_MEM_FENCE);
        y[12 + me] = s[me ^ 1];"""
    text = f"kernel void k({parameters}) {{ {body} }}"
    if where == "function":
        text = f"void f({parameters}) {{ {body} }} kernel void k(global int *y, local int *s) {{ f(y, s); }}"
    assert run(dev, build(text), np.zeros(16, np.int32), 4, s=4) == [0] * 4 + [1] * 4 + [50] * 4 + [7] * 4


def test_kernels_of_one_file_share_a_table_and_call_each_other(dev, build, tmp_path):
    text = """constant uint table[2] = {0x04030201, 0x08070605};
    kernel void words(global int *y, int n) { y[0] = table[n & 1] >> 24; }
    kernel void k(global int *y, int n) { words(y, n); y[1] = ((constant uchar *)table)[n]; }"""
    (tmp_path / "k.cl").write_text(text, encoding="utf-8")
    recipe = Recipe(tmp_path / "k.cl", "opencl", (), entry="k")
    y = dev.zeros(2, np.int32)
    dev.run(dev.kernel(compile_variant(recipe, {}, Sources(recipe)).spirv, entry="k").bind(y=y, n=5, grid=1))
    assert np.asarray(y).tolist() == [8, 6]


@pytest.mark.parametrize(
    ("name", "form"),
    [("char", "hhd"), ("short", "hd"), ("int", "hld"), ("long", "ld"), ("float", "hlg"), ("double", "lg")],
)
@pytest.mark.parametrize("lanes", [2, 3, 4, 8])
def test_printf_shows_a_vector_and_what_follows_it(dev, build, capsys, name, form, lanes):
    text = f'kernel void k(global int *y) {{ printf("%v{lanes}{form} then %d\\n", ({name}{lanes})*y, 7); }}'
    run(dev, build(text, debug=True), np.int32([5]))
    assert capsys.readouterr().out == f"{', '.join('5' * lanes)} then 7\n"


REFUSED = {
    "no body": ("int missing(int);", "*y = missing(*y);", 3, "missing has no body"),
    "no body, given a pointer": ("void missing(global int *);", "missing(y);", 3, "missing has no body"),
    "no overload": (
        "__attribute__((overloadable)) int missing(int);",
        "*y = missing(*y);",
        3,
        "missing has no",
    ),
    "recursion": (
        "int f(int n) { return n < 2 ? 1 : f(n - 1) + f(n - 2); }",
        "*y = f(*y);",
        1,
        "f is recursive",
    ),
    "an address from nowhere": ("", "*(global int *)*y = 1;", 3, "cannot tell which array"),
    "printf": ("", 'printf("%d", *y);', 3, "debug build"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_gives_the_line_and_the_reason(build, tmp_path, kind):
    head, body, line, reason = REFUSED[kind]
    with pytest.raises(CompileError, match=rf"{re.escape(str(tmp_path / 'k.cl'))}:{line}: error: .*{reason}"):
        build(f"{head}\nkernel void k(global int *y) {{\n    {body}\n}}\n")


@pytest.mark.parametrize("flag", ["-int8=0", "--int8=false", "-inline-entry-points=0", "-opt-disable=sroa"])
def test_a_flag_that_gives_wrong_code_is_refused(tmp_path, flag):
    (tmp_path / "k.cl").write_text("kernel void k(global char *y) { *y = 1; }", encoding="utf-8")
    (tmp_path / "kernel.toml").write_text(f"[k]\nsource = 'k.cl'\nflags = ['{flag}']", encoding="utf-8")
    with pytest.raises(Error, match=f"Leave out {flag}"):
        load_kernels([tmp_path])
    command = [sys.executable, "-m", "vkiln", "compile", str(tmp_path / "k.cl"), f"--flag={flag}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode
    assert f"Leave out {flag}" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_required_subgroup_size_is_honoured_or_refused(dev, build):
    text = """__attribute__((intel_reqd_sub_group_size(2 * HALF)))
    kernel void k(global int *y) { y[0] = get_sub_group_size(); y[1] = get_max_sub_group_size(); }"""
    size = dev.info.subgroup_size
    assert run(dev, build(text, f"-DHALF={size // 2}"), np.zeros(2, np.int32), local_size=size) == [size] * 2
    with pytest.raises(Error, match="256"):
        dev.kernel(build(text, "-DHALF=128"))


@pytest.mark.parametrize(
    "body",
    [
        "vstore4((vload4(0, x) & 63) % 7, 0, y);",
        "float4 v = convert_float4(vload4(0, x)); vstore4(convert_int4(cbrt(v * v * v) + 0.5f) % 7, 0, y);",
        "for (int i8 = 0; i8 < x[4]; i8++) { int i16 = x[i8] & 63; y[i8] = i16 % 7; }",
    ],
)
def test_32_bit_code_needs_no_narrow_integers(dev, build, body):
    spirv = build(f"kernel void k(global const int *x, global int *y) {{ {body} }}")
    assert not re.search("Capability Int(8|16|64)", disassemble(spirv))
    assert run(dev, spirv, np.zeros(4, np.int32), x=np.int32([9, 20, 33, 63, 4])) == [2, 6, 5, 0]
