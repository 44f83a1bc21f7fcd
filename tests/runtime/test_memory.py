import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln
from vkiln.runtime.driver.api import vk
from vkiln.runtime.driver.errors import OutOfMemoryError
from vkiln.runtime.driver.pool import Pool


def test_ten_thousand_small_arrays_share_one_allocation():
    with vkiln.Device() as dev:
        arrays = [dev.empty(3, np.uint32) for _ in range(10_000)]
        with dev.stream() as stream:
            for number, array in enumerate(arrays):
                stream.upload(array, np.full(3, number, np.uint32))
            downloads = [stream.download(array) for array in arrays]
        assert [download.result().tolist() for download in downloads] == [[n] * 3 for n in range(10_000)]
        assert len({array.region.block for array in arrays}) == 1


@given(st.lists(st.tuples(st.integers(0, 5000), st.none() | st.integers(0, 100)), max_size=60))
@settings(max_examples=30)
def test_allocations_never_overlap_and_all_come_back(dev, steps):
    pool, live = Pool(dev.engine.context, on_host=False), []
    for size, to_free in steps:
        live.append(pool.allocate(size))
        if to_free is not None:
            del live[to_free % len(live)]
    spans = sorted(region.span for region in live)
    assert all(start % 16 == 0 for start, _ in spans)
    assert all(end <= start for (_, end), (start, _) in pairwise(spans))
    live.clear()
    dev.wait()
    pool.trim()
    assert pool.reserved == 0


def test_too_large_an_array_is_refused_and_the_device_carries_on(dev):
    for size in (2**42, 10**30):
        with pytest.raises(OutOfMemoryError, match="Out of memory"):
            dev.empty(size, np.uint8)
    assert np.asarray(dev.array([5])) == 5


def test_no_more_is_handed_out_than_the_heap_has(own_dev):
    context = own_dev.engine.context
    heaps = [heap._replace(size=0) for heap in context.info.heaps]
    heaps[0] = heaps[0]._replace(size=100 << 20)
    context.info = replace(context.info, heaps=heaps)
    arrays = [own_dev.empty(40 << 20, np.uint8) for _ in range(2)]
    with pytest.raises(OutOfMemoryError, match="heap 0 has"):
        own_dev.empty(40 << 20, np.uint8)
    arrays.pop()
    assert own_dev.empty(50 << 20, np.uint8).nbytes == 50 << 20


def test_memory_is_reused_as_soon_as_its_work_is_done(own_dev, add):
    own_dev.run(add(x := own_dev.empty(1000, np.uint32)))
    span = x.region.span
    del x
    assert own_dev.empty(1000, np.uint32).region.span == span


def test_a_full_device_reclaims_dropped_arrays_before_it_gives_up(own_dev, monkeypatch):
    functions, live = own_dev.engine.context.functions, []
    allocate, free = functions.vkAllocateMemory, functions.vkFreeMemory

    def allocate_only_one(device, info, callbacks, memory):
        if live:
            return vk.VK_ERROR_OUT_OF_DEVICE_MEMORY
        result = allocate(device, info, callbacks, memory)
        live.append(memory[0])
        return result

    def forget(device, memory, callbacks):
        live[:] = [other for other in live if other != memory]
        free(device, memory, callbacks)

    monkeypatch.setattr(functions, "vkAllocateMemory", allocate_only_one)
    monkeypatch.setattr(functions, "vkFreeMemory", forget)
    first = own_dev.empty(40 << 20, np.uint8)
    with pytest.raises(OutOfMemoryError, match="allocating 52,428,800 bytes"):
        own_dev.empty(50 << 20, np.uint8)
    first.cycle = first
    del first
    assert own_dev.empty(50 << 20, np.uint8).nbytes == 50 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from /proc")
def test_memory_stays_flat(run_script):
    """A leak of eight bytes a dispatch, or 400 a cycle, fails. Lavapipe is quickest without its threads."""
    code = """
        def resident():
            dev.wait()
            return 4096 * int(open("/proc/self/statm").read().split()[1])

        def dispatches(count):
            with dev.stream() as stream:
                for _ in range(count):
                    stream.run(call)

        def cycles(count):
            for n in range(count):
                y = dev.array(np.zeros(1 + n % 300, np.uint32))
                with dev.stream() as stream:
                    stream.time(dev.graph([kernel.bind(x=y, amount=n, groups=1)]))

        dev = vkiln.Device()
        kernel, x = dev.kernel(shaders.get("add")), dev.zeros(1, np.uint32)
        call = kernel.bind(x=x, amount=1, groups=1)
        for work, count in (dispatches, 1_000_000), (cycles, 10_000):
            work(count // 20)
            before = resident()
            work(count)
            print(resident() - before)
        print(np.asarray(x)[0])
    """
    after_dispatches, after_cycles, total = map(int, run_script(code, LP_NUM_THREADS="0").split())
    assert total == 1_050_000
    assert max(after_dispatches, after_cycles) < 4_000_000
