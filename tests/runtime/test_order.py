"""Lavapipe hides a missing barrier, so these tests count barriers too, and the layer checks every hazard."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from vkiln.runtime.driver import recorder
from vkiln.runtime.driver.commands import Dispatch
from vkiln.runtime.driver.errors import ValidationError
from vkiln.runtime.driver.hazards import Footprint, Hazards
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.work import Steps

SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=3)


@given(st.lists(st.tuples(SPANS, SPANS), max_size=12))
def test_a_barrier_comes_exactly_at_each_hazard(commands):
    hazards, touched, written = Hazards(), set(), set()
    for reads, writes in commands:
        reading, writing = ({byte for span in spans for byte in range(*span)} for spans in (reads, writes))
        expected = bool(writing & touched or reading & written)
        assert hazards.track(Footprint(reads, writes)) == expected
        if expected:
            touched, written = set(), set()
        touched, written = touched | reading | writing, written | writing


def test_barriers_in_a_graph(dev, add, shift):
    a, b, c, whole = (dev.zeros(256, np.uint32) for _ in range(4))
    cases = {
        "read after write": ([add(a), shift(a, b)], 1),
        "write after read": ([shift(a, b), add(a)], 1),
        "write after write": ([shift(a, c), shift(b, c)], 1),
        "read after read": ([shift(a, b), shift(a, c)], 0),
        "past a bystander": ([add(a), add(b), shift(a, c)], 1),
        "one barrier serves all before it": ([add(a), add(b), add(a), add(b)], 1),
        "overlapping views": ([add(whole[:129]), add(whole[128:])], 1),
        "neighbouring views": ([add(whole[:128]), add(whole[128:])], 0),
        "transfers": ([dev.bind_fill(a, 1), add(b), dev.bind_copy(a, c), add(c)], 2),
    }
    graphs = {name: dev.graph(calls) for name, (calls, _) in cases.items()}
    assert {name: graph.barriers for name, graph in graphs.items()} == {
        name: n for name, (_, n) in cases.items()
    }
    dev.run(list(graphs.values()))


def test_barriers_across_submissions_streams_and_graphs(dev, add, shift, u32, stall):
    a, b, c, d = u32(0), u32(0), u32(0), u32(0)
    graph, queue = dev.graph([add(c), shift(c, d)]), dev.engine.queue
    first, second, gate = dev.stream(depth=9, batch=1), dev.stream(depth=9, batch=1), stall()
    for stream, work, barriers in [
        (first, add(a), 0),
        (second, add(b), 0),
        (second, shift(a, c), 1),
        (first, graph, 2),
        (second, add(a), 0),
        (second, add(d), 1),
    ]:
        before = queue.recorder.barriers
        stream.run(work)
        assert queue.recorder.barriers - before == barriers
    gate.open()
    assert [np.asarray(x)[0] for x in (a, b, c, d)] == [2, 1, 2, 3]


def test_validation_catches_a_missing_barrier(own_dev, add, shift, monkeypatch):
    a, b = own_dev.zeros(1, np.uint32), own_dev.zeros(1, np.uint32)
    monkeypatch.setattr(Hazards, "track", lambda self, footprint: False)
    for _ in range(12):  # the layer's default is to fall silent after ten
        with pytest.raises(ValidationError, match=r"READ.AFTER.WRITE"):
            own_dev.run([add(a), shift(a, b)])


def run_in(mode, dev, calls):
    if mode == "sync":
        for call in calls:
            dev.run(call)
    elif mode in ("steps", "graph"):
        dev.run(Steps(calls) if mode == "steps" else dev.graph(calls))
    else:
        with dev.stream(depth=4, batch=1 if mode == "classic" else 64) as stream:
            for call in calls:
                stream.run(call)


@pytest.mark.parametrize("mode", ["sync", "classic", "stream", "steps", "graph"])
def test_dependent_calls_in_every_mode(dev, add, shift, u32, mode):
    counter, a, b = u32(0), u32(7), u32(0)
    run_in(mode, dev, [add(counter)] * 1000 + [shift(a, b), dev.bind_fill(a, 0)])
    assert [np.asarray(x)[0] for x in (counter, a, b)] == [1000, 0, 7]


def test_what_is_in_flight_stays_alive(dev, add, shift, u32, stall):
    inputs, results, stream = [u32(10), u32(20)], [u32(0), u32(0)], dev.stream(depth=9)
    gate = stall()
    for result in results:
        stream.run([add(inputs[0]), shift(inputs.pop(0), result)])
    gc.collect()
    for _ in range(8):  # these would reuse any memory or descriptors that were freed too soon
        stream.run(dev.graph([add(dev.empty(1, np.uint32), 99)]))
    gate.open()
    assert [np.asarray(result)[0] for result in results] == [11, 21]


def test_scalars_are_captured_when_run_or_recorded(dev, add, u32, stall):
    call = add(x := u32(0), 1)
    graph, steps, stream, gate = dev.graph([call]), Steps([call]), dev.stream(depth=1), stall()
    for amount in (10, 100, 1000):
        stream.run(call.set(amount=amount))
    stream.run(graph)
    stream.run(steps)
    for changes, message in [
        ({"amount": -1}, "out of range"),
        ({"x": x}, "bind again"),
        ({"amuont": 1}, "amount"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            call.set(changes)
    gate.open()
    for _ in range(3):
        dev.run(call)
    dev.run(call.set(amount=10_000))
    assert np.asarray(x) == 1110 + 1 + 1000 + 3000 + 10_000


def test_a_loop_is_recorded_only_until_it_repeats(dev, add, shift, u32, monkeypatch):
    a, b, recorded, record = u32(0), u32(0), [], Dispatch.record
    loop = Steps([add(a), shift(a, b, 1), shift(b, a)] * 40)
    monkeypatch.setattr(Dispatch, "record", lambda self, out: recorded.append(1) or record(self, out))
    for _ in range(2):
        dev.run(loop)
    recorded.clear()
    dev.run(loop)
    assert (recorded, np.asarray(a)[0]) == ([], 240)


def test_kept_recordings_hold_no_memory_and_give_way_while_in_flight(own_dev, add, stall, monkeypatch):
    monkeypatch.setattr(recorder, "_MAX_RECORDINGS", 2)
    x, stream = own_dev.zeros(1, np.uint32), own_dev.stream(depth=99, batch=1)
    gate = stall(own_dev)
    for amount in range(10):
        call = add(x, amount)
        for _ in range(3):
            stream.run(call)
    gate.open()
    assert np.asarray(x) == 3 * 45
    region = weakref.ref(x.region)
    del x, call
    assert region() is None


def test_work_lists_its_shaders(dev, shaders, add, shift, u32):
    x = u32(0)
    graph = dev.graph([Steps([add(x), add(x)]), dev.graph([shift(x, x)]), dev.bind_fill(x, 0), Steps([])])
    assert graph.shaders == (shaders.get("add"), shaders.get("shift"))


PARTS = st.tuples(st.integers(0, 1), st.integers(0, 2))
OPERATIONS = st.tuples(
    st.sampled_from(["add", "shift", "copy", "fill", "upload", "download", "read", "write"]),
    st.sampled_from(["sync", "graph", "repeat", "first", "second", "classic"]),
    PARTS,
    PARTS,
)


@given(st.lists(OPERATIONS, min_size=5, max_size=25))
@settings(max_examples=40)
def test_any_mix_behaves_as_if_run_in_order(dev, add, shift, operations):
    """Views of 128 items that start every 64, so that neighbours overlap, in device and host memory."""
    arrays = [dev.zeros(256, np.uint32, memory=memory) for memory in ("device", "host")]
    models, downloads = np.zeros((2, 256), np.uint32), []
    streams = {"first": dev.stream(), "second": dev.stream(depth=1), "classic": dev.stream(depth=4, batch=1)}
    for n, (kind, mode, *parts) in enumerate(operations, 1):
        (x, x_model), (y, y_model) = (
            (arrays[i][64 * j :][:128], models[i][64 * j :][:128]) for i, j in parts
        )
        stream, work, times = streams.get(mode, streams["first"]), None, 3 if mode == "repeat" else 1
        if kind == "add":
            work = add(x, n)
            x_model += n * times
        elif kind in ("shift", "copy") and not x.overlaps(y):
            work = shift(x, y, n) if kind == "shift" else dev.bind_copy(x, y)
            y_model[:] = x_model + n * (kind == "shift")
        elif kind == "fill":
            work, x_model[:] = dev.bind_fill(x, n), n
        elif kind in ("upload", "write"):
            x_model[:] = np.arange(128) * n
            stream.upload(x, x_model) if kind == "upload" else x.write(x_model)
        elif kind == "download":
            downloads.append((stream.download(x), x_model.copy()))
        else:
            assert_array_equal(np.asarray(x), x_model)
        runner = {"sync": dev, "repeat": streams["classic"]}.get(mode, stream)
        for _ in range(times if work else 0):
            runner.run(dev.graph([work]) if mode == "graph" else work)
    assert_array_equal([np.asarray(array) for array in arrays], models)
    for download, expected in downloads:
        assert_array_equal(download.result(), expected)
