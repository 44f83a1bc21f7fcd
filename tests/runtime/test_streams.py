import threading
import time

import numpy as np
import pytest

from vkiln.runtime.driver import queue
from vkiln.runtime.driver.errors import ClosedError, WaitTimeoutError
from vkiln.runtime.errors import ArgumentError


def test_calls_gather_while_the_device_is_busy(dev, add, u32, stall):
    call, stream = add(x := u32(0)), dev.stream(depth=2)
    gate = stall()
    for _ in range(50):
        stream.run(call)
    assert stream.submissions == 2
    gate.open()
    stream.wait()
    assert (stream.submissions, np.asarray(x)[0]) == (3, 50)


@pytest.mark.parametrize("trigger", ["call", "flush", "wait", "read", "sync", "other stream", "exit"])
def test_held_work_goes_in_with_no_background_thread(dev, add, u32, stall, trigger):
    call, other, stream = add(x := u32(0)), u32(0), dev.stream(depth=1)
    threads, gate = threading.active_count(), stall()
    stream.run(call)
    stream.run(call)
    gate.open()
    dev.engine.queue.timeline.wait(dev.engine.queue.timeline.submitted, deadline=np.inf)
    time.sleep(0.01)
    assert (stream.submissions, threading.active_count()) == (1, threads)
    {
        "call": lambda: stream.run(add(other)),
        "flush": stream.flush,
        "wait": dev.wait,
        "read": other.read,
        "sync": lambda: dev.run(add(other)),
        "other stream": lambda: dev.stream().run(add(other)),
        "exit": stream.close,
    }[trigger]()
    assert (stream.submissions, np.asarray(x)[0]) == (2, 2)


@pytest.mark.parametrize(("depth", "batch", "accepted"), [(1, 1, 1), (3, 1, 3), (2, 10, 11)])
def test_depth_and_batch_bound_what_is_queued(unvalidated_dev, add, stall, depth, batch, accepted):
    call, stream = add(x := unvalidated_dev.zeros(1, "u32")), unvalidated_dev.stream(depth=depth, batch=batch)
    gate = stall(unvalidated_dev)
    for _ in range(accepted):
        stream.run(call)
    one_more = threading.Thread(target=stream.run, args=[call])
    one_more.start()
    one_more.join(0.05)
    assert one_more.is_alive()
    assert stream.submissions == depth
    gate.open()
    one_more.join()
    assert (stream.submissions, np.asarray(x)[0]) == (depth + 1, accepted + 1)


def test_reading_host_memory_waits_only_for_its_writers(dev, add, shift, u32, stall):
    read, written, stream = u32(5, memory="host"), u32(0, memory="host"), dev.stream()
    gate = stall()
    stream.run(shift(read, written))
    assert np.asarray(read) == 5
    for array in (read, written):
        with pytest.raises(WaitTimeoutError), array.map(timeout=0):
            pass
    gate.open()
    assert np.asarray(written) == 5


def test_an_upload_takes_its_data_at_once(dev, u32, stall):
    x, data, stream = u32(0), np.array([1], np.uint32), dev.stream(depth=1)
    gate = stall()
    stream.upload(x, data)
    first = stream.download(x)
    data[0] = 2
    stream.upload(x, data)
    data[0] = 3
    assert not first.done()
    gate.open()
    assert (first.result()[0], np.asarray(x)[0]) == (1, 2)


def test_timestamps(dev, shaders, u32):
    call = dev.kernel(shaders.get("slow")).bind(state=u32(1), groups=1)
    dev.run(call)
    started = time.perf_counter()
    with dev.stream() as stream:
        times = [stream.time(call), stream.time(dev.graph([call] * 3))]
    seconds = [dev.time(call), *(pending.result() for pending in times)]
    # Each runs 60,000 dependent multiplications, which no device does in 10 µs.
    assert min(seconds) > 10e-6
    assert sum(seconds) < time.perf_counter() - started


def test_a_closed_stream_takes_no_more(dev, add, u32):
    with dev.stream() as stream:
        stream.run([])
    for attempt in (
        lambda: stream.run(add(u32(0))),
        lambda: stream.download(u32(0)),
        lambda: stream.time([]),
    ):
        with pytest.raises(ClosedError, match="stream is closed"):
            attempt()


@pytest.mark.parametrize("options", [{"depth": 0}, {"depth": 1.5}, {"depth": 10**30}, {"batch": 0}])
def test_bad_options(dev, options):
    with pytest.raises(ArgumentError, match=next(iter(options))):
        dev.stream(**options)


@pytest.mark.parametrize(("gathered", "submissions"), [(3, 4), (30, 3)])
def test_the_call_after_a_burst_starts_the_next_batch(
    dev, add, u32, stall, monkeypatch, gathered, submissions
):
    monkeypatch.setattr(queue, "perf_counter", lambda: 0.0)
    call, stream, gate = add(x := u32(0)), dev.stream(depth=2), stall()
    for _ in range(2 + gathered):
        stream.run(call)
    gate.open()
    timeline = dev.engine.queue.timeline
    timeline.wait(timeline.submitted, float("inf"))
    stream.run(call)
    stream.run(call)
    assert stream.submissions == submissions
    stream.wait()
    stream.run(call)
    assert stream.submissions == 5
    assert np.asarray(x) == gathered + 5
