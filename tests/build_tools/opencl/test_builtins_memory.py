"""OpenCL C's built-in functions on memory and on groups of work-items."""

import os
from itertools import product

import numpy as np
import pytest

from vkiln.build_tools.compiler import compile_variant
from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.recipe import Recipe
from vkiln.build_tools.sources import Sources

TYPES = {
    "half": "f2",
    "float": "f4",
    "double": "f8",
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
}
TYPES |= {"int": "i4", "uint": "u4", "long": "i8", "ulong": "u8"}
NAMES = {np.dtype(code): name for name, code in TYPES.items()}


def cases(*axes):
    """Every combination with VKILN_SWEEP=1, and otherwise enough for each value of each axis to appear."""
    if os.environ.get("VKILN_SWEEP"):
        return list(product(*axes))
    return [tuple(axis[i % len(axis)] for axis in axes) for i in range(max(map(len, axes)))]


@pytest.fixture
def run(dev, tmp_path):
    """Runs a kernel's body on named arrays, with `i` as the global id, and returns the arrays."""

    def run(body, grid, local_size=1, **arrays):
        parameters = ", ".join(f"global {NAMES[a.dtype]} *{name}" for name, a in arrays.items())
        (path := tmp_path / "k.cl").write_text(
            "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
            f"kernel void k({parameters}) {{ uint i = get_global_id(0);\n{body}\n}}\n",
            encoding="utf-8",
        )
        recipe = Recipe(path, "opencl", preserve_nan=True)
        kernel = dev.kernel(compile_variant(recipe, {}, Sources(recipe)).spirv)
        bound = {name: dev.array(a) for name, a in arrays.items()}
        dev.run(kernel.bind(**bound, grid=grid, local_size=local_size))
        return [np.asarray(a) for a in bound.values()]

    return run


def numbers(t, count):
    return np.random.default_rng(1).integers(-100, 100, count).astype(TYPES[t])


@pytest.mark.parametrize(
    ("t", "n"), cases(["half", "float", "double", "char", "ushort", "long"], [2, 3, 4, 8, 16])
)
def test_vload_and_vstore_through_every_address_space(run, t, n):
    x = numbers(t, 4 * n + 1)
    body = f"""local {t} shared[{4 * n + 1}]; {t} own[{2 * n + 1}];
        vstore{n}(vload{n}(i, x + 1), i, shared + 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        vstore{n}(vload{n}(3 - i, shared + 1), i & 1, own + 1);
        vstore{n}(vload{n}(i & 1, own + 1), 3 - i, y + 1);"""
    _, y = run(body, 4, 4, x=x, y=np.zeros_like(x))
    assert y.tolist() == [0, *x[1:]]


def half_layout(form):
    """The width, and the step between vectors."""
    n = int(form.partition("half")[2] or 1)
    return n, 4 if form == "a_half3" else n


HALF_FORMS = ["_half", *(f"{aligned}_half{n}" for aligned in ("", "a") for n in (2, 3, 4, 8, 16))]


@pytest.mark.parametrize("form", HALF_FORMS)
def test_vload_half_reads_every_half(run, form):
    n, step = half_layout(form)
    x = np.arange(48 * 1366).astype(np.uint16).view(np.float16)
    store = f"vstore{n}(vload{form}(i, x), i, y);" if n > 1 else "y[i] = vload_half(i, x);"
    _, y = run(store, len(x) // step, 2, x=x, y=np.zeros(len(x) // step * n, np.float32))
    np.testing.assert_array_equal(y, x.reshape(-1, step)[:, :n].ravel().astype(np.float32))


@pytest.mark.parametrize(
    ("form", "mode", "t"), cases(HALF_FORMS, ["", "_rte", "_rtz", "_rtp", "_rtn"], ["float", "double"])
)
def test_vstore_half_rounds_as_asked(run, form, mode, t):
    n, step = half_layout(form)
    rng = np.random.default_rng(2)
    halves = rng.integers(0, 0x7BFF, 960).astype(np.uint16).view(np.float16)
    x = halves + np.spacing(halves).astype(float) * rng.choice(
        [0, 0.25, 0.5, 0.5 + 1e-9, 0.5 - 1e-9, 0.75], 960
    )
    x[:8] = 0, np.inf, np.nan, 65504, 65519, 65520, 1e30, 1e-30
    x = np.concatenate([x, -x]).astype(TYPES[t])
    with np.errstate(all="ignore"):
        nearest = x.astype(np.float16)
        below = np.where(nearest > x, np.nextafter(nearest, np.float16(-np.inf)), nearest)
        above = np.where(nearest < x, np.nextafter(nearest, np.float16(np.inf)), nearest)
    want = np.ones((len(x) // n, step), np.float16)
    want[:, :n] = {"_rtz": np.where(x < 0, above, below), "_rtp": above, "_rtn": below}.get(
        mode, nearest
    ).reshape(-1, n)
    value = f"vload{n}(i, x)" if n > 1 else "x[i]"
    _, y = run(f"vstore{form}{mode}({value}, i, y);", len(want), x=x, y=np.ones(want.size, np.float16))
    np.testing.assert_array_equal(y, want.ravel())
    assert (np.signbit(y) == np.signbit(want.ravel()))[y == 0].all()


@pytest.mark.parametrize(("t", "space"), cases(["float", "double", "half"], ["global", "local"]))
def test_results_through_pointers_to_shared_memory(run, t, space):
    x = (np.arange(1, 9) * 1.25).astype(TYPES[t])
    f, e = ("&shared[i]", "&count[i]") if space == "local" else ("&y[i]", "&n[i]")
    body = f"""local {t} shared[8]; local int count[8];
        z[i] = fract(x[i], {f}); z[i + 8] = *{f};
        z[i + 16] = modf(-x[i], {f}); z[i + 24] = *{f};
        z[i + 32] = frexp(x[i], {e}); z[i + 40] = *{e};
        z[i + 48] = remquo(x[i], ({t})2, {e}); z[i + 56] = *{e};
        z[i + 64] = sincos(x[i], {f}); z[i + 72] = *{f};"""
    *_, z = run(body, 8, 8, x=x, y=x, n=np.zeros(8, np.int32), z=np.zeros(80, x.dtype))
    want = [
        *np.modf(x),
        *np.modf(-x),
        *np.frexp(x),
        x - 2 * np.rint(x / 2),
        np.rint(x / 2),
        np.sin(x),
        np.cos(x),
    ]
    np.testing.assert_allclose(z.reshape(10, 8), want, rtol=4 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize(("n", "m"), cases([2, 4, 8, 16], [4, 2, 8, 16]))
def test_shuffles_to_another_width(run, n, m):
    x, mask = numbers("float", 2 * n), numbers("uint", m)
    body = f"""vstore{m}(shuffle(vload{n}(0, x), vload{m}(0, mask)), 0, y);
        vstore{m}(shuffle2(vload{n}(0, x), vload{n}(1, x), vload{m}(0, mask)), 1, y);"""
    *_, y = run(body, 1, x=x, mask=mask, y=np.zeros(2 * m, np.float32))
    assert y.tolist() == [*x[mask % n], *x[mask % (2 * n)]]


FOLDS = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}
FOLDS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


@pytest.mark.parametrize(
    ("t", "space", "prefix"),
    [
        *cases(["int", "uint"], ["global", "local"], ["atomic_", "atom_", "atomic_fetch_"]),
        *cases(["long", "ulong"], ["global", "local"], ["atom_"]),
    ],
)
def test_atomics(run, t, space, prefix):
    info = np.iinfo(TYPES[t])
    x = np.random.default_rng(3).integers(info.min, info.max, 4, TYPES[t])
    at = "shared" if space == "local" else "y"
    if prefix == "atomic_fetch_":
        cell = f"({space} atomic_{t} *){at}"
        order = "memory_order_relaxed, memory_scope_work_group"
        calls = [f"{prefix}{name}_explicit({cell} + {k}, x[i], {order});" for k, name in enumerate(FOLDS)]
        calls += [
            f"{t} seen = 5; if (!atomic_compare_exchange_strong_explicit({cell} + 7, &seen, 9, "
            f"memory_order_relaxed, {order}))"
        ]
        calls += [f"atomic_fetch_add_explicit({cell} + 8, seen, {order});"]
        calls += [
            f"atomic_fetch_add_explicit({cell} + 9, "
            f"atomic_exchange_explicit({cell} + 10, 1, {order}), {order});"
        ]
        others = [9, 32, 13, 1]
    else:
        calls = [f"{prefix}{name}({at} + {k}, x[i]);" for k, name in enumerate(FOLDS)]
        calls += [
            f"if ({prefix}cmpxchg({at} + 7, 5, 9) == 5) {prefix}inc({at} + 8); else {prefix}dec({at} + 8);"
        ]
        calls += [f"{prefix}add({at} + 9, {prefix}xchg({at} + 10, 1));"]
        others = [9, 3, 13, 1]
    body = f"""local {t} shared[11];
        if (!i) for (int k = 0; k < 11; k++) {at}[k] = 5;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        {" ".join(calls)}
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (!i) for (int k = 0; k < 11; k++) z[k] = {at}[k];"""
    *_, z = run(body, 4, 4, x=x, y=np.zeros(11, x.dtype), z=np.zeros(11, x.dtype))
    assert z.tolist() == [fold.reduce(x, dtype=x.dtype, initial=5) for fold in FOLDS.values()] + others


def test_atomic_exchange_of_a_float(run):
    x, y = run("y[i] = atomic_xchg(x + i, 2.5f);", 2, x=np.float32([1.5, -3]), y=np.zeros(2, np.float32))
    assert (x.tolist(), y.tolist()) == ([2.5, 2.5], [1.5, -3])


@pytest.mark.parametrize(("t", "n"), cases(["float", "uchar", "double", "half", "int"], ["", 2, 3, 4, 8]))
def test_async_copies(run, t, n):
    step = {"": 1, 3: 4}.get(n, n)
    x, v = numbers(t, 42 * step), f"{t}{n}"
    body = f"""local {v} a[21], b[21];
        prefetch(x, 4);
        event_t copies[2];
        copies[0] = async_work_group_copy(a, (global {v} *)x + 1, 21, 0);
        copies[1] = async_work_group_strided_copy(b, (global {v} *)x, 21, 2, 0);
        wait_group_events(2, copies);
        event_t back = async_work_group_strided_copy((global {v} *)y, a, 21, 2, 0);
        back = async_work_group_copy((global {v} *)z, b, 21, back);
        wait_group_events(1, &back);"""
    x, y, z = (a.reshape(42, step)[:, : n or 1] for a in run(body, 8, 8, x=x, y=0 * x, z=0 * x))
    assert (y[::2] == x[1:22]).all() and (z[:21] == x[::2]).all()
    assert not y[1::2].any() and not z[21:].any()


def collectives(x):
    """What each function gives to the groups that are the rows of x."""
    info = np.iinfo(x.dtype) if x.dtype.kind in "iu" else None
    first = {"add": 0, "min": info.max if info else np.inf, "max": info.min if info else -np.inf}
    want = {"broadcast(x[i], 1)": x[:, 1:2], "any(x[i] > 90)": (x > 90).any(1, keepdims=True)}
    want["all(x[i] > 5)"] = (x > 5).all(1, keepdims=True)
    for name, identity in first.items():
        scan = FOLDS[name].accumulate(x, 1, x.dtype)
        want[f"reduce_{name}(x[i])"], want[f"scan_inclusive_{name}(x[i])"] = scan[:, -1:], scan
        want[f"scan_exclusive_{name}(x[i])"] = np.hstack([np.full_like(x[:, :1], identity), scan[:, :-1]])
    return want


@pytest.mark.parametrize(("t",), cases(["int", "uint", "float", "double", "long", "half", "char", "ushort"]))
def test_subgroup_functions(run, dev, t):
    n = dev.info.subgroup_size
    x = numbers(t, 4 * n).reshape(4, n)
    want = collectives(x) | {"shuffle(x[i], get_sub_group_size() - 1 - get_sub_group_local_id())": x[:, ::-1]}
    want["shuffle_xor(x[i], 1)"] = x[:, np.arange(n) ^ 1]
    body = "".join(f"y[{k * x.size} + i] = sub_group_{call};" for k, call in enumerate(want))
    _, y = run(body, x.size, 2 * n, x=x.ravel(), y=np.zeros(len(want) * x.size, x.dtype))
    for (call, values), got in zip(want.items(), y.reshape(-1, *x.shape), strict=True):
        assert (got == values).all(), call


@pytest.mark.parametrize(
    ("call", "want"),
    [
        ("get_sub_group_size()", lambda i, n: np.where(i < n, n, 3)),
        ("get_max_sub_group_size()", lambda i, n: n),
        ("get_num_sub_groups()", lambda i, n: 2),
        ("get_enqueued_num_sub_groups()", lambda i, n: 2),
        ("get_sub_group_id()", lambda i, n: i // n),
        ("get_sub_group_local_id()", lambda i, n: i % n),
        ("sub_group_reduce_add(1)", lambda i, n: np.where(i < n, n, 3)),
        ("sub_group_any(i == 2)", lambda i, n: i < n),
    ],
)
def test_a_last_subgroup_that_is_not_full(run, dev, call, want):
    n = dev.info.subgroup_size
    [y] = run(f"y[i] = {call};", n + 3, n + 3, y=np.zeros(n + 3, np.int32))
    assert (y == want(np.arange(n + 3), n)).all()


def test_work_group_functions_are_refused_with_their_line(run):
    with pytest.raises(CompileError, match=r"k\.cl:3:.*work_group_reduce_add"):
        run("y[i] = work_group_reduce_add(y[i]);", 1, y=np.zeros(1, np.int32))


def test_ballots_and_work_item_functions(run):
    calls = [
        ("sub_group_ballot(i < 3).x", lambda i: 7),
        ("sub_group_ballot_bit_count(sub_group_ballot(i & 1))", lambda i: 2),
        ("sub_group_ballot_inclusive_scan(sub_group_ballot(1))", lambda i: i + 1),
        ("sub_group_ballot_exclusive_scan(sub_group_ballot(1))", lambda i: i),
        ("sub_group_ballot_find_lsb(sub_group_ballot(i > 1))", lambda i: 2),
        ("sub_group_ballot_find_msb(sub_group_ballot(i < 3))", lambda i: 2),
        ("sub_group_ballot_bit_extract((uint4)5, i)", lambda i: 1 - i % 2),
        ("sub_group_inverse_ballot((uint4)5)", lambda i: 1 - i % 2),
        ("sub_group_broadcast_first(i + 3)", lambda i: 3),
        ("sub_group_non_uniform_broadcast(i + 3, 2)", lambda i: 5),
        ("sub_group_broadcast((int3)(0, 1, i), 2).z", lambda i: 2),
        ("sub_group_clustered_rotate(i, 1, 2)", lambda i: i ^ 1),
        ("sub_group_elect()", lambda i: i == 0),
        ("sub_group_non_uniform_all(i < 3)", lambda i: 0),
        ("sub_group_non_uniform_any(i == 3)", lambda i: 1),
        ("sub_group_non_uniform_all_equal(i)", lambda i: 0),
        ("get_sub_group_lt_mask().x", lambda i: 2**i - 1),
        ("get_sub_group_eq_mask().x + get_sub_group_le_mask().x", lambda i: 3 * 2**i - 1),
        ("get_sub_group_ge_mask().x + get_sub_group_gt_mask().x", lambda i: 32 - 3 * 2**i),
        ("i > 1 ? sub_group_broadcast_first(i * 1.5f) : 0", lambda i: 3 * (i > 1)),
        ("get_work_dim()", lambda i: 1),
        ("get_global_linear_id() + get_local_linear_id() + get_global_offset(0)", lambda i: 2 * i),
        ("get_local_size(i) + get_global_size(i) + get_num_groups(i)", lambda i: np.where(i, 3, 9)),
        ("get_local_id(i) + get_global_id(i) + get_group_id(i)", lambda i: 0),
    ]
    body = "".join(f"y[{4 * k} + i] = {call};\n" for k, (call, _) in enumerate(calls))
    [y] = run(body, 4, 4, y=np.full(4 * len(calls), -1, np.int32))
    for (call, want), got in zip(calls, y.reshape(-1, 4), strict=True):
        assert (got == want(np.arange(4))).all(), call
