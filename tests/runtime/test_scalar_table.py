"""Calls whose scalars keep changing, and that are replayed with a table of them."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkiln.runtime.driver import scalar_table
from vkiln.runtime.driver.commands import Dispatch
from vkiln.runtime.driver.errors import OutOfMemoryError

GLSL = """
    layout(binding = 0) buffer X { uint x; };
    layout(push_constant) uniform Arguments { uint times; uint unused[3]; %s plus; };
    void main() { x = x * times + uint(plus); }
"""
OPENCL = "kernel void step(global uint* x, uint times, uint plus) { *x = *x * times + plus; }"
ADDRESSED = """
    layout(buffer_reference) buffer X { uint value; };
    layout(push_constant) uniform Arguments { X x; uint times, plus; };
    void main() { x.value = x.value * times + plus; }
"""


@pytest.fixture(scope="module", autouse=True)
def soon():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scalar_table, "RECORDED_FIRST", 5)
        yield


@pytest.fixture(scope="module")
def step(compiled):
    """step(x) is a call that sets x to x * times + plus, so its result shows the order of the scalars."""

    def bind(x, source=GLSL % "uint", *extensions, groups=1):
        kernel = x.device.kernel(compiled(source, *extensions))
        more = {"unused": (0, 0, 0)} if "unused" in kernel.arguments else {}
        return kernel.bind(x=x, times=3, plus=0, groups=groups, **more)

    return bind


def run_batch(dev, stall, calls):
    """Run (call, plus) pairs, all but the first in one submission."""
    gate = stall(dev)
    with dev.stream(depth=1, batch=10_000) as stream:
        for call, plus in calls:
            stream.run(call.set(plus=plus))
        gate.open()


def after(values, x=0):
    for plus in values:
        x = (3 * x + plus) % 2**32
    return x


def uses_the_table(call):
    return bool(call.commands[0].series.stand_ins)


@pytest.mark.parametrize(
    ("source", "suits"),
    [
        ([GLSL % "uint"], True),
        ([OPENCL], True),
        ([ADDRESSED, "EXT_buffer_reference"], True),
        ([GLSL % "uint16_t", "EXT_shader_explicit_arithmetic_types_int16"], False),
    ],
    ids=["glsl", "opencl", "addresses", "16 bits"],
)
def test_each_run_gets_its_own_scalars(dev, step, compiled, u32, stall, source, suits):
    if lacking := dev.missing(compiled(*source)):
        pytest.skip(f"needs {lacking}")
    call = step(x := u32(0), *source)
    run_batch(dev, stall, [(call, plus) for plus in range(300)])
    assert np.asarray(x) == after(range(300))
    assert uses_the_table(call) == suits


def test_a_batch_with_new_scalars_is_not_recorded_again(dev, step, u32, stall, monkeypatch):
    call, recorded, record = step(x := u32(0), groups=u32(1, 1, 1)), [], Dispatch.record
    monkeypatch.setattr(Dispatch, "record", lambda self, out: recorded.append(1) or record(self, out))
    for start in range(0, 400, 100):
        recorded.clear()
        run_batch(dev, stall, [(call, plus) for plus in range(start, start + 100)])
    assert len(recorded) == 1  # the first, which is submitted alone
    assert np.asarray(x) == after(range(400))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 150), st.booleans()), min_size=1, max_size=5))
@settings(max_examples=10)
def test_calls_that_change_mix_with_each_other_and_with_graphs(dev, step, u32, stretches):
    x, y, values = u32(0), u32(0), {0: [], 1: []}
    calls = [step(x), step(y), step(x, OPENCL)]
    with dev.stream(depth=1, batch=200) as stream:
        for which, count, then_graph in stretches:
            for plus in range(count):
                stream.run(calls[which].set(plus=plus))
            stream.run([dev.graph(calls[which])] * then_graph)
            values[which % 2] += [*range(count), *[count - 1] * then_graph]
    assert (np.asarray(x), np.asarray(y)) == (after(values[0]), after(values[1]))


def test_a_failure_to_compile_again_only_loses_the_speed(own_dev, step, stall, monkeypatch):
    def fail(source):
        raise OutOfMemoryError("full")

    call = step(x := own_dev.zeros(1, "u32"))
    monkeypatch.setattr(own_dev.engine.compiler, "compile", fail)
    run_batch(own_dev, stall, [(call, plus) for plus in range(50)])
    assert np.asarray(x) == after(range(50)) and not uses_the_table(call)


def test_stand_ins_do_not_outlive_their_call(dev, step, u32, stall):
    call = step(x := u32(0))
    run_batch(dev, stall, [(call, plus) for plus in range(50)])
    assert uses_the_table(call)
    memory = weakref.ref(x.region)
    del call, x
    gc.collect()
    assert memory() is None


def test_only_so_many_calls_use_the_table_at_once(own_dev, step, stall, monkeypatch):
    monkeypatch.setattr(scalar_table, "MAX_SERIES", 2)
    x = own_dev.zeros(1, "u32")
    for _ in range(2):
        calls = [step(x) for _ in range(3)]
        run_batch(own_dev, stall, [(call, plus) for call in calls for plus in range(10)])
        assert list(map(uses_the_table, calls)) == [True, True, False]
    assert np.asarray(x) == after([*range(10)] * 6)
