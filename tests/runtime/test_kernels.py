from array import array
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from vkiln.runtime.errors import ArgumentError, UnsupportedError
from vkiln.runtime.reflection import InvalidShaderError
from vkiln.runtime.scalars import PACKERS, PACKING_ERRORS, PLAIN_TYPES, pack_scalar

VALUES = {
    "groups": 2**32 - 1,
    "whole": -(2**31),
    "real": 1.5,
    "wide": 0.1,
    "big": -(2**40),
    "vector": np.array([1, 2, 3]),
    "pair": {"second": 2.5, "first": -4},
    "list": [5, 6],
    "columns": [[1, 2], [3, 4]],
    "rows": [[5, 6], [7, 8]],
}


def echo(dev, shaders, changes=(), constants=None):
    out = dev.empty(14, np.float64)
    dev.run(dev.kernel(shaders.get("values"), constants).bind(VALUES | dict(changes), echo=out, groups=1))
    return np.asarray(out).tolist()


def test_every_kind_of_value_arrives(dev, shaders):
    assert echo(dev, shaders) == [2**32 - 1, -(2**31), 1.5, 0.1, -(2**40), 3, -4, 2.5, 6, 2, 6, -3, 0.5, 0]
    changed = echo(dev, shaders, {"pair": (1, 2), "real": -np.inf}, {"WHOLE": -9, 5: 4, "FLAG": True})
    assert (changed[2], changed[6:8], changed[11:]) == (-np.inf, [1, 2], [-9, 4, 1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"groups": -1}, "groups=-1 is out of range for u32"),
        ({"groups": 2**32}, "out of range"),
        ({"whole": 2**31}, "out of range for s32"),
        ({"whole": 1.0}, "whole must be an integer"),
        ({"real": 1e39}, "out of range for f32"),
        ({"wide": 10**400}, "out of range for f64"),
        ({"real": "1"}, "must be a number"),
        ({"vector": [1, 2]}, "takes 3 values, not 2"),
        ({"vector": 1}, "sequence of 3"),
        ({"list": [1, None]}, r"list\[1\] must be an integer"),
        ({"pair": {"first": 1}}, "missing second"),
        ({"pair": {"first": 1, "secnod": 2}}, "Did you mean 'second'"),
        ({"extra": 1}, "no argument 'extra'"),
        ({"echo": None}, "given twice"),
    ],
)
def test_bad_values_are_named(dev, shaders, changes, message):
    with pytest.raises(ArgumentError, match=message):
        echo(dev, shaders, changes)


def test_set_mixes_plain_and_other_values_and_changes_nothing_if_one_is_bad(dev, shaders):
    out = dev.empty(14, np.float64)
    call = dev.kernel(shaders.get("values")).bind(VALUES, echo=out, groups=1)
    changes = [{"whole": 3, "real": 2}, {"wide": 4.5, "pair": (1, 2)}, {"groups": np.uint8(9), "big": -1}]
    for each in changes:
        call.set(each)
    for bad in {"whole": 2**31}, {"whole": 1.0}, {"real": 1e39}, {"real": "1"}, {"rael": 1}:
        with pytest.raises(ArgumentError, match=next(iter(bad))):
            call.set({"big": 77}, **bad)
    dev.run(call)
    assert np.asarray(out).tolist() == echo(dev, shaders, changes[0] | changes[1] | changes[2])


EDGES = [
    sign * 2**bits + step
    for sign in (1, -1)
    for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64)
    for step in (-1, 0)
]
NUMPY_TYPES = sorted(PLAIN_TYPES - {int, float}, key=str)


@given(
    st.sampled_from([*EDGES, 65519.0, 65520.0, 3.4028235e38, 3.4028236e38, 10**400])
    | st.floats()
    | st.builds(
        lambda kind, bits: np.frombuffer(bits, kind)[0],
        st.sampled_from(NUMPY_TYPES),
        st.binary(min_size=8, max_size=8),
    )
)
@settings(max_examples=300)
def test_the_shortcut_of_set_packs_and_refuses_what_bind_does(value):
    for kind, pack in PACKERS.items():
        try:
            expected = pack_scalar(kind, value, "x")
        except ArgumentError:
            with pytest.raises(PACKING_ERRORS):
                pack(value)
        else:
            assert pack(value) == expected


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"WHOEL": 1}, "Did you mean 'WHOLE'"),
        ({0: 0.5}, "integer"),
        ({0: 1, "WHOLE": 2}, "two"),
    ],
)
def test_bad_constants_are_named(dev, shaders, constants, message):
    with pytest.raises(ArgumentError, match=message):
        dev.kernel(shaders.get("values"), constants)


def test_bad_arguments_are_named(dev, own_dev, shaders, u32):
    kernel, x = dev.kernel(shaders.get("add")), u32(1)
    assert (kernel.arguments, kernel.local_size) == (("x", "amount"), (64, 1, 1))
    for arguments, message in [
        ({"x": x, "grid": 1}, "missing the argument amount"),
        ({"x": x, "amonut": 1, "grid": 1}, "no argument 'amonut'. Did you mean 'amount'"),
        ({"x": x, "y": x, "amount": 1, "grid": 1}, "no argument 'y'"),
        ({"x": x.view(np.float32), "amount": 1, "grid": 1}, "takes u32, not f32"),
        ({"x": np.zeros(1, np.uint32), "amount": 1, "grid": 1}, r"dev.array\(\)"),
        ({"x": own_dev.empty(1, np.uint32), "amount": 1, "grid": 1}, "another device"),
        ({"x": x, "amount": x, "grid": 1}, "amount must be an integer"),
        ({"x": x, "amount": 1}, "either grid="),
        ({"x": x, "amount": 1, "grid": 1, "groups": 1}, "either grid="),
        ({"x": x, "amount": 1, "grid": -1}, "one to three integers"),
        ({"x": x, "amount": 1, "groups": (1, 1, 1, 1)}, "one to three integers"),
        ({"x": x, "amount": 1, "grid": 1.5}, "one to three integers"),
        ({"x": x, "amount": 1, "grid": 1, "local_size": 32}, "has the workgroup size"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            kernel.bind(**arguments)
    with pytest.raises(ArgumentError, match="by name"):
        kernel.bind(x, grid=1)
    with pytest.raises(ArgumentError, match=r"bind\(\) first"):
        dev.run(kernel)
    with pytest.raises(ArgumentError, match="another device"):
        own_dev.run(kernel.bind(x=x, amount=1, grid=1))


@pytest.mark.parametrize("unsized", [0, 1])
def test_aliases_descriptor_arrays_uniforms_and_sets(dev, shaders, unsized):
    kernel, total = dev.kernel(shaders.get("resources", UNSIZED=unsized)), dev.empty(1)
    settings = dev.array((10, 3), [("gain", "f4"), ("count", "u4")])
    floats, term = dev.array([1, 0, 0, 2], np.float32), dev.array([3], np.float32)
    rest = {"terms": [term, floats, term], "settings": settings, "total": total, "groups": 1}
    for alias in ({"floats": floats}, {"quads": floats.words()}):
        dev.run([dev.bind_fill(total, 0), kernel.bind(alias, **rest)])
        assert np.asarray(total) == 73
    with pytest.raises(ArgumentError, match="one buffer"):
        kernel.bind(floats=floats, quads=floats, **rest)
    with pytest.raises(ArgumentError, match="takes a list"):
        kernel.bind(floats=floats, **rest | {"terms": term})
    with pytest.raises(ArgumentError, match="settings needs at least 8 bytes"):
        kernel.bind(floats=floats, **rest | {"settings": term})


def test_empty_arrays_and_launches(dev, shaders, u32):
    kernel, x = dev.kernel(shaders.get("add")), u32(1, 2, 3)
    dev.run([kernel.bind(x=x, amount=1, grid=0), kernel.bind(x=x[1:1], amount=1, grid=64)])
    assert np.asarray(x).tolist() == [1, 2, 3]


def test_shared_memory_and_workgroup_size_from_constants(dev, shaders):
    limits, shader, x = dev.info.limits, shaders.get("tile"), dev.array(np.arange(32, dtype=np.float32))
    rows = limits.max_compute_shared_memory_size // 64 - 1
    kernel = dev.kernel(shader, {"local_size_x": 16, "ROWS": rows})
    dev.run(kernel.bind(x=x, grid=32))
    assert_array_equal(np.asarray(x).reshape(2, 16), np.arange(32).reshape(2, 16)[:, ::-1])
    with pytest.raises(UnsupportedError, match="maxComputeSharedMemorySize"):
        dev.kernel(shader, {0: 16, "ROWS": rows + 1})
    with pytest.raises(UnsupportedError, match="maxComputeWorkGroupSize"):
        dev.kernel(shader, {0: limits.max_compute_work_group_size[0] + 1})
    with pytest.raises(ArgumentError, match="empty"):
        dev.kernel(shader, {0: 0})


@pytest.mark.parametrize(
    ("limit", "value", "name"),
    [
        ("max_bound_descriptor_sets", 2, "resources"),
        ("max_per_stage_descriptor_storage_buffers", 4, "resources"),
        ("max_push_constants_size", 64, "values"),
        ("max_compute_work_group_invocations", 32, "add"),
    ],
)
def test_a_smaller_device_names_its_limit(own_dev, shaders, limit, value, name):
    setattr(own_dev.info.limits, limit, value)
    with pytest.raises(UnsupportedError, match=f"(?i){limit.replace('_', '')} is {value}"):
        own_dev.kernel(shaders.get(name))


def test_too_many_groups_are_refused_and_two_axes_do_each_item_once(dev, shaders, monkeypatch):
    monkeypatch.setattr(dev.info.limits, "max_compute_work_group_count", (65_535,) * 3)
    kernel, x = dev.kernel(shaders.get("add")), dev.zeros(4_194_241, np.uint32)
    assert kernel.bind(x=x, amount=1, grid=x.size - 1).groups == (65_535, 1, 1)
    with pytest.raises(UnsupportedError, match=r"65,536 workgroups.*maxComputeWorkGroupCount\[0\] is 65,535"):
        kernel.bind(x=x, amount=1, grid=x.size)
    dev.run(kernel.bind(x=x, amount=1, groups=(32_768, 2)))
    assert (np.asarray(x) == 1).all()


def test_range_and_alignment(dev, add, monkeypatch):
    limits = dev.info.limits
    monkeypatch.setattr(limits, "max_storage_buffer_range", 1024)
    x, step = dev.zeros(1000, np.uint32), max(4, limits.min_storage_buffer_offset_alignment // 4)
    monkeypatch.setattr(limits, "min_storage_buffer_offset_alignment", 4 * step)
    dev.run(add(x[step : step + 256]))
    assert np.flatnonzero(x).tolist() == list(range(step, step + 256))
    with pytest.raises(UnsupportedError, match="maxStorageBufferRange is 1,024"):
        add(x[:257])
    with pytest.raises(UnsupportedError, match="minStorageBufferOffsetAlignment"):
        add(x[1:9])
    with pytest.raises(UnsupportedError, match="minStorageBufferOffsetAlignment"):
        x.view(np.uint8)[1:].words()


def test_a_missing_feature_is_named(own_dev, shaders):
    shader = shaders.get("values")
    assert own_dev.missing(shader) == []
    own_dev.info = replace(own_dev.info, features=own_dev.info.features - {"shaderFloat64"})
    assert own_dev.missing(shader) == ["shaderFloat64"]
    with pytest.raises(UnsupportedError, match="values needs shaderFloat64"):
        own_dev.kernel(shader)


def test_cooperative_matrices(dev, shaders):
    sides = [s.m for s in dev.info.matrix_shapes if s.m == s.n == s.k and (s.a, s.c) == ("f16", "f32")]
    if not sides:
        pytest.skip("the device has no square f16 cooperative matrices")
    data = np.random.default_rng(0).integers(-4, 5, (sides[0], sides[0])).astype(np.float16)
    kernel, y = (
        dev.kernel(shaders.get("matrix", SIDE=sides[0]), {0: dev.info.subgroup_size}),
        dev.empty(data.shape),
    )
    dev.run(kernel.bind(x=dev.array(data), y=y, groups=1))
    assert_array_equal(np.asarray(y), data @ data)


def test_spirv_1_0(dev, shaders, u32):
    kernel, target = dev.kernel(shaders.get("shift_1_0")), u32(0)
    dev.run(kernel.bind(source=u32(1), target=target, amount=2, grid=1))
    assert ([buffer.written for buffer in kernel.entry.buffers], np.asarray(target)) == ([False, True], 3)


def without_names(spirv):
    words, kept, position = array("I", spirv), array("I", spirv[:20]), 5
    while position < len(words):
        length, opcode = divmod(words[position], 1 << 16)
        kept += words[position : position + length * (opcode not in (5, 6))]
        position += length
    return kept.tobytes()


def test_files_and_bytes(dev, shaders, u32, tmp_path):
    spirv, path, x = shaders.get("add").spirv, tmp_path / "my kernel.spv", u32(1)
    path.write_bytes(spirv)
    dev.run(dev.kernel(path).bind(x=x, amount=10, grid=1))
    dev.run(dev.kernel(without_names(spirv)).bind(binding0=x, push0=100, grid=1))
    assert np.asarray(x) == 111
    path.write_bytes(spirv[:-8])
    with pytest.raises(InvalidShaderError, match=r"my kernel\.spv.*truncated"):
        dev.kernel(str(path))
    with pytest.raises(InvalidShaderError, match="not SPIR-V"):
        dev.kernel(b"#version 460")
    with pytest.raises(ArgumentError, match="Cannot read"):
        dev.kernel(tmp_path / "absent.spv")


def test_kernels_are_made_once_from_any_thread(dev, shaders):
    with ThreadPoolExecutor(4) as threads:
        kernels = list(threads.map(lambda n: dev.kernel(shaders.get("tile"), {0: 2 + n % 2}), range(8)))
    assert len(set(kernels)) == 2


def test_statistics(dev, shaders):
    statistics = dev.kernel(shaders.get("add")).statistics()
    assert bool(statistics) == ("pipelineExecutableInfo" in dev.info.features)
