"""Indirect dispatch, subgroup sizes, uniform blocks given by value, and arguments that are left out."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vkiln import ArgumentError, Shader, UnsupportedError
from vkiln.runtime import subgroups
from vkiln.runtime.driver.requirements import COOPERATIVE_MATRIX
from vkiln.runtime.reflection import reflect

COUNT = "layout(binding = 0) buffer Y { uint y[]; }; void main() { atomicAdd(y[0], 1); }"
LANES = """layout(local_size_x_id = 0) in; layout(binding = 0) buffer Y { uint y[]; };
void main() { y[gl_LocalInvocationIndex] = subgroupAdd(1); }"""
UNIFORM = """
struct Shift { vec3 by; int times; };
layout(binding = 1) uniform U { float scale; Shift shift; float taps[2]; mat2 turn; } u;
layout(binding = 0) buffer Y { float y[]; };
void main() { y[0] = u.scale; y[1] = u.shift.by.z * u.shift.times; y[2] = u.taps[1]; y[3] = u.turn[1][0]; }
"""
VALUES = {"scale": 2, "shift": {"by": (0, 0, 3), "times": -1}, "taps": [4, 5], "turn": [[6, 7], [8, 9]]}


def test_the_device_reads_the_number_of_groups(dev, compiled, add, u32):
    numbers, y = u32(9, 1, 2, 0), u32(0)
    count = dev.kernel(compiled(COUNT)).bind(y=y, groups=numbers[1:])
    steps = [add(numbers), count]
    graph = dev.graph([*steps, add(numbers)])
    with dev.stream() as stream:
        stream.run([count, *steps, graph, count])
    assert (graph.barriers, np.asarray(y)) == (2, 0 + 2 * 3 * 1 + 3 * 4 * 2 + 4 * 5 * 3)


def test_groups_are_three_words(dev, own_dev, compiled, u32):
    for groups in (u32(1), dev.zeros(3), own_dev.zeros(3, np.uint32)):
        with pytest.raises(ArgumentError, match=r"three u32|another device"):
            dev.kernel(compiled(COUNT)).bind(y=u32(0), groups=groups)


def test_a_launch_in_push_constants_cannot_be_indirect(dev, compiled, u32):
    source = "kernel void size(global uint *y) { y[0] = get_global_size(0); }"
    dev.run(dev.kernel(compiled(source)).bind(y=(y := u32(0)), groups=u32(3, 1, 1), local_size=2))
    assert np.asarray(y) == 6
    pushed = dev.kernel(
        compiled(
            source,
            flags=(
                "-uniform-workgroup-size=0",
                "-cl-arm-non-uniform-work-group-size",
            ),
        )
    )
    with pytest.raises(UnsupportedError, match="groups cannot be an array"):
        pushed.bind(y=y, groups=u32(1, 1, 1))


def test_every_subgroup_size_that_the_device_offers(dev, compiled):
    if not dev.info.subgroup_sizes or "computeFullSubgroups" not in dev.info.features:
        pytest.skip("the device cannot control its subgroups")
    spirv = compiled(LANES, "KHR_shader_subgroup_arithmetic")
    for size in dev.info.subgroup_sizes:
        y = dev.zeros(2 * size, np.uint32)
        dev.run(dev.kernel(spirv, {0: y.size}, subgroup_size=size, full_subgroups=True).bind(y=y, groups=1))
        assert_array_equal(np.asarray(y), size)
    with pytest.raises(ArgumentError, match=f"full subgroups of {size}, but its workgroup is {size + 1}"):
        dev.kernel(spirv, {0: size + 1}, subgroup_size=size, full_subgroups=True)
    with pytest.raises(UnsupportedError, match=f"subgroups of 1, but .* offers .*{size}"):
        dev.kernel(spirv, subgroup_size=1)


@pytest.mark.parametrize("size", [0, 24, 256, True, 8.0, "8"])
def test_a_subgroup_size_is_a_power_of_two(dev, compiled, size):
    with pytest.raises(ArgumentError, match="power of two"):
        dev.kernel(compiled(COUNT), subgroup_size=size)


def test_subgroups_on_other_devices(dev, compiled):
    module = reflect(compiled(COUNT))

    def required(width, stages=32, features=("computeFullSubgroups",), capabilities=(), **asked):
        limits = SimpleNamespace(
            min_subgroup_size=32,
            max_subgroup_size=64,
            required_subgroup_size_stages=stages,
            max_compute_workgroup_subgroups=4,
        )
        info = replace(dev.info, subgroup_size=64, limits=limits, features={"subgroupSizeControl", *features})
        if "subgroup_size" in asked:
            subgroups.check_size("k", asked["subgroup_size"], info)
        shader, entry = Shader("k", {}, b"", "", **asked), replace(module.entry(), local_size=(width, 1, 1))
        return subgroups.requirements(info, shader, replace(module, capabilities=capabilities), entry)

    assert required(64) == (None, False)
    assert required(48, subgroup_size=32) == (32, False)
    assert required(64, capabilities=[COOPERATIVE_MATRIX]) == (64, True)
    assert required(64, stages=0, capabilities=[COOPERATIVE_MATRIX]) == (None, True)
    assert required(512, capabilities=[COOPERATIVE_MATRIX]) == (None, True)
    for arguments, name in [
        ({"stages": 0, "subgroup_size": 32}, "requiredSubgroupSizeStages"),
        ({"subgroup_size": 32}, "maxComputeWorkgroupSubgroups"),
        ({"features": (), "full_subgroups": True}, "computeFullSubgroups"),
    ]:
        with pytest.raises(UnsupportedError, match=name):
            required(256, **arguments)


def test_a_uniform_block_from_a_dictionary(dev, compiled):
    kernel, y = dev.kernel(compiled(UNIFORM)), dev.zeros(4)
    graph = dev.graph(call := kernel.bind(u=VALUES, y=y, groups=1))
    dev.run(call.set(u=VALUES | {"scale": 10}))
    assert_array_equal(np.asarray(y), [10, -3, 5, 8])
    dev.run(graph)
    assert_array_equal(np.asarray(y), [2, -3, 5, 8])
    dev.run(kernel.bind(u=dev.zeros(32), y=y, groups=1))
    assert_array_equal(np.asarray(y), 0)
    with pytest.raises(ArgumentError, match=r"u has no member 'scales'.*scale"):
        kernel.bind(u=VALUES | {"scales": 1}, y=y, groups=1)
    with pytest.raises(ArgumentError, match="u is missing shift, taps, turn"):
        call.set(u={"scale": 1})


def test_a_dictionary_needs_one_layout_that_fits(own_dev, compiled):
    own_dev.info.limits.max_uniform_buffer_range = 64
    aliased = "layout(binding = 1) uniform V { int bits; } v;"
    for source, message in [(UNIFORM, "maxUniformBufferRange"), (aliased + UNIFORM, "no single layout")]:
        with pytest.raises((ArgumentError, UnsupportedError), match=message):
            own_dev.kernel(compiled(source)).bind(u=VALUES, y=own_dev.zeros(4), groups=1)


def test_only_an_untouched_binding_may_be_left_out(dev, compiled, u32):
    source = """
    layout(binding = 0) buffer A { uint never[]; };
    layout(binding = 1) buffer B { uint z[]; } several[2];
    layout(binding = 2) uniform C { uint a, b; };
    layout(binding = 3) buffer D { uint alias[]; };
    layout(binding = 3) buffer E { uint y[]; };
    layout(binding = 4) buffer F { uint measured[]; };
    layout(binding = 5) uniform sampler2D picture;
    void store() { y[0] = measured.length(); }
    void main() { store(); }"""
    kernel, y = dev.kernel(compiled(source)), u32(0)
    dev.run(kernel.bind(y=y, measured=u32(0, 0), groups=1))
    assert np.asarray(y) == 2
    with pytest.raises(ArgumentError, match=r"missing the argument y, measured\."):
        kernel.bind(groups=1)
    with pytest.raises(ArgumentError, match="never takes u32"):
        kernel.bind(y=y, measured=y, never=dev.zeros(1), groups=1)


def test_an_unknown_id_is_ignored_but_not_an_unknown_name(dev, compiled):
    spirv = compiled(LANES, "KHR_shader_subgroup_arithmetic")
    assert dev.kernel(spirv, {0: 4, 7: 1}).local_size == (4, 1, 1)
    for key in ("SEVEN", "7", -1):
        with pytest.raises(ArgumentError, match="no specialisation constant"):
            dev.kernel(spirv, {key: 1})
