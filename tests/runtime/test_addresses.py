import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vkiln import ArgumentError

EXTENSIONS = ("EXT_buffer_reference", "EXT_buffer_reference_uvec2", "EXT_shader_explicit_arithmetic_types")
WORDS = "layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };"
CHAIN = """
layout(buffer_reference) buffer Node;
layout(buffer_reference, buffer_reference_align = 8) buffer Node { Node next; uint64_t value; };
layout(push_constant) uniform P { Node first; };
void main() { if (uint64_t(first) != 0) { first.value += 1; first.next.value += 1; } }
"""


@pytest.fixture(autouse=True)
def _needs_addresses(dev):
    if lacking := {"bufferDeviceAddress", "shaderInt64"} - dev.info.features:
        pytest.skip(f"the device lacks {lacking}")


@pytest.fixture
def increment(dev, compiled):
    def kernel(kind="Words", block="push_constant"):
        source = f"""{WORDS} layout({block}) uniform P {{ {kind} source, target; }} p;
        void main() {{ uint i = gl_WorkGroupID.x; Words(p.target).at[i] = Words(p.source).at[i] + 1; }}"""
        return dev.kernel(compiled(source, *EXTENSIONS))

    return kernel


@pytest.mark.parametrize("kind", ["Words", "uint64_t", "uvec2"])
@pytest.mark.parametrize("memory", ["device", "host"])
def test_a_view_is_passed_as_its_address(dev, increment, u32, kind, memory):
    x, y = u32(1, 2, 3), u32(0, 0, 0, 0, memory=memory)
    dev.run(increment(kind).bind(source=x[1:], target=y[1:3], groups=2))
    assert_array_equal(np.asarray(y), [0, 3, 4, 0])


def test_addresses_in_a_uniform_block(dev, increment, u32):
    x, y = u32(1), u32(0)
    dev.run(call := increment(block="binding = 0").bind(p={"source": x, "target": y}, groups=1))
    dev.run(call.set(p={"source": y, "target": x}))
    assert (np.asarray(x), np.asarray(y)) == (3, 2)


def test_calls_on_addresses_are_ordered_with_all_others(dev, increment, add, u32):
    x, y = u32(0), u32(0)
    steps = [add(x, 10), increment().bind(source=x, target=y, groups=1), dev.bind_copy(y, x)]
    graph = dev.graph(steps)
    with dev.stream() as stream:
        stream.run([graph, *steps, graph])
    assert (graph.barriers, np.asarray(x)) == (2, 33)


def test_an_array_lives_as_long_as_work_has_its_address(dev, increment, u32):
    x, y = u32(5), u32(0)
    call, memory = increment().bind(source=x, target=y, groups=1), weakref.ref(x.region)
    graph = dev.graph(call)
    del x
    call.set(source=u32(7))
    gc.collect()
    dev.run(graph)
    assert (np.asarray(y), memory() is not None) == (6, True)
    dev.run(call)
    del graph
    gc.collect()
    assert (np.asarray(y), memory()) == (8, None)


def test_addresses_stored_in_arrays(dev, compiled):
    last = dev.array([0, 20], np.uint64)
    first = dev.array([last.address, 10], np.uint64)
    call = dev.kernel(compiled(CHAIN, *EXTENSIONS)).bind(first=first, groups=1).keep(last)
    result, memory = dev.empty(2, np.uint64), weakref.ref(last.region)
    dev.run(call)
    assert dev.graph([call, dev.bind_copy(last, result)]).barriers == 1
    assert (np.asarray(first)[1], np.asarray(last)[1]) == (11, 21)
    del last
    gc.collect()
    assert memory() is not None
    dev.run(call.set(first=0))
    assert np.asarray(first)[1] == 11


def test_a_table_of_addresses_in_a_bound_buffer(dev, compiled, u32):
    source = f"""{WORDS} layout(binding = 0) readonly buffer T {{ Words table[]; }};
    void main() {{ table[gl_WorkGroupID.x].at[0] += 1; }}"""
    x, y = u32(1), u32(5, memory="host")
    table = dev.array([x.address, y.address], np.uint64)
    with dev.stream() as stream:
        stream.run(dev.kernel(compiled(source, *EXTENSIONS)).bind(table=table, groups=2))
        assert (np.asarray(y), np.asarray(x)) == (6, 2)


def test_mistakes_are_named_and_change_nothing(dev, own_dev, increment, add, u32):
    call = increment().bind(source=u32(1), target=(y := u32(0)), groups=1)
    for value, message in [
        (dev.zeros(1), "source takes u32, not f32"),
        (np.zeros(1, np.uint32), "source takes an array on the device, not ndarray"),
        (own_dev.zeros(1, np.uint32), "another device"),
        (-1, "out of range"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            call.set(target=u32(0), source=value)
    dev.run(call)
    assert np.asarray(y) == 2
    with pytest.raises(ArgumentError, match="uses no addresses"):
        add(y).keep(y)
