"""Types of memory as other devices have them, laid over whatever the test device has."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.runtime.driver import copier, memory_types, staging
from vkiln.runtime.driver.api import vk
from vkiln.runtime.driver.listing import _details
from vkiln.runtime.driver.memory_types import CACHED, COHERENT, LOCAL, rank_memory_types

VISIBLE, PROTECTED, DEVICE_COHERENT_AMD = 2, 32, 64
MIB = 1 << 20
# Each type's flags and heap. Heap 0 is system memory, and heap 1 is device-local.
AMD = [(LOCAL, 1), (COHERENT, 0), (LOCAL | COHERENT, 1), (COHERENT | CACHED, 0)]
SHARED = [(LOCAL, 1), (LOCAL | COHERENT | CACHED, 1)]


@pytest.fixture
def pretend(own_dev, monkeypatch):
    """pretend(kind, types, heaps in MiB) is a device with that memory. `chosen` lists the types it took."""
    context, allocate = own_dev.engine.context, own_dev.engine.context.functions.vkAllocateMemory
    if not memory_types.is_unified(context):
        pytest.skip("needs one real type of memory that can stand for all others, as unified memory has")
    real = context.physical.memory
    flags = [kind.propertyFlags for kind in real.memoryTypes[0 : real.memoryTypeCount]]
    backing = rank_memory_types(flags, -1, on_host=True, unified=False, spill=False)[0]

    def lay_over(kind, types, heaps=(1000, 1000), full=()):
        def allocate_from_backing(device, info, callbacks, out):
            if info.memoryTypeIndex in full:
                return vk.VK_ERROR_OUT_OF_DEVICE_MEMORY
            own_dev.chosen.append(info.memoryTypeIndex)
            info.memoryTypeIndex = backing
            return allocate(device, info, callbacks, out)

        listed = [SimpleNamespace(propertyFlags=bits, heapIndex=heap) for bits, heap in types]
        context.physical.memory = SimpleNamespace(memoryTypes=listed, memoryTypeCount=len(listed))
        heaps = [vkiln.Heap(size * MIB, bool(index)) for index, size in enumerate(heaps)]
        context.info, own_dev.chosen = replace(context.info, kind=kind, heaps=heaps), []
        monkeypatch.setattr(context.functions, "vkAllocateMemory", allocate_from_backing)
        monkeypatch.setattr(
            memory_types, "rank_memory_types", lambda flags, _, *rest: rank_memory_types(flags, -1, *rest)
        )
        return own_dev

    return lay_over


@given(st.lists(st.integers(0, 127), max_size=8), st.booleans(), st.booleans())
def test_only_coherent_types_are_for_the_host_and_none_needs_a_feature(flags, unified, spill):
    assert all(flags[i] & COHERENT == COHERENT for i in rank_memory_types(flags, -1, True, unified, spill))
    assert all(flags[i] < 16 for i in rank_memory_types(flags, -1, False, unified, spill))


def test_the_order_of_types():
    flags = [LOCAL | PROTECTED, 0, LOCAL, VISIBLE | CACHED, COHERENT, COHERENT | CACHED, LOCAL | COHERENT]
    flags.append(LOCAL | DEVICE_COHERENT_AMD)
    assert rank_memory_types(flags, 0xFF, on_host=False, unified=False, spill=False) == [2, 6]
    assert rank_memory_types(flags, 0xFF, on_host=False, unified=True, spill=False) == [6, 2]
    assert rank_memory_types(flags, 0xFF, on_host=False, unified=False, spill=True) == [2, 6, 1, 3, 4, 5]
    assert rank_memory_types(flags, 0xFF, on_host=True, unified=False, spill=True) == [5, 4, 6]
    assert rank_memory_types(flags, 0b11010, on_host=True, unified=False, spill=False) == [4]


def test_every_heap_is_used_before_giving_up(pretend):
    dev = pretend("integrated", AMD, heaps=(50, 100))
    kept = [dev.empty(40 * MIB, "u8"), dev.empty(40 * MIB, "u8"), dev.empty(40 * MIB, "u8")]
    kept.append(dev.empty(15 * MIB, "u8"))  # no heap has room for a whole block
    assert dev.chosen == [2, 2, 1, 2]
    with pytest.raises(vkiln.OutOfMemoryError, match=r"heap 1 has .* left; heap 0 has"):
        dev.empty(19 * MIB, "u8")


def test_a_type_that_the_driver_refuses_is_passed_over(pretend):
    dev = pretend("discrete", AMD, full={0, 2})
    assert np.asarray(dev.array([1, 2])).tolist() == [1, 2]
    assert np.asarray(dev.image([[3]], "r32f")) == 3
    assert dev.chosen == [1, 3, 1]  # the array, the staging ring and the image


def test_fast_memory_is_reclaimed_before_spilling_and_returned_to_afterwards(pretend):
    dev = pretend("discrete", AMD, heaps=(1000, 50))
    garbage = dev.empty(40 * MIB, "u8")
    garbage.cycle = garbage
    del garbage
    kept = [dev.empty(45 * MIB, "u8"), dev.empty(41 * MIB, "u8")]
    kept.clear()
    dev.empty(41 * MIB, "u8")
    assert dev.chosen == [0, 0, 1]
    assert [heap for heap, _ in dev.engine.context.allocations.values()] == [1]


@pytest.mark.parametrize(
    ("kind", "types", "write_is_staged", "read_is_staged"),
    [("discrete", AMD, True, True), ("integrated", AMD, False, True), ("integrated", SHARED, False, False)],
)
def test_staging_is_used_only_where_it_helps(pretend, kind, types, write_is_staged, read_is_staged):
    dev, data = pretend(kind, types), np.arange(MIB + 3, dtype=np.uint32)
    x, pool = dev.array(data), dev.engine.pools["staging"]
    with dev.stream() as stream:
        stream.upload(x[:3], data[:3])
    assert bool(pool.reserved) == write_is_staged
    assert np.array_equal(np.asarray(x), data)
    assert bool(pool.reserved) == read_is_staged
    with pytest.raises(vkiln.ArgumentError, match="host"), x.map():  # so that programs run on every device
        pass


def test_an_upload_to_unified_memory_does_not_overtake_queued_work(pretend, shift, stall):
    dev = pretend("integrated", SHARED)
    x, y = dev.array([1], "u32"), dev.zeros(1, "u32")
    call, gate = shift(x, y), stall(dev)
    with dev.stream() as stream:
        stream.run(call)
        stream.upload(x, [2])
        between = stream.download(x)
        stream.upload(x, [3])
        gate.open()
    assert (np.asarray(y), between.result(), np.asarray(x)) == (1, 2, 3)


def test_reads_and_writes_of_unified_memory_wait_for_queued_work(pretend, add):
    dev = pretend("integrated", SHARED)
    x = dev.zeros(1 << 16, "u32")
    with dev.stream() as stream:
        stream.run([add(x)] * 20)
        assert (np.asarray(x) == 20).all()
        stream.run([add(x)] * 20)
        x.write(np.full(x.shape, 7))
    assert (np.asarray(x) == 7).all() and not dev.engine.pools["staging"].reserved


def test_a_read_of_unified_memory_is_staged_if_other_work_gets_in_first(pretend, monkeypatch):
    dev = pretend("integrated", SHARED)
    x, queue, wait = dev.array([1], "u32"), dev.engine.queue, dev.engine.queue.wait

    def wait_then_act_as_another_thread(*arguments):
        wait(*arguments)
        monkeypatch.setattr(queue, "wait", wait)
        dev.stream().run(dev.bind_fill(x, 2))

    monkeypatch.setattr(queue, "wait", wait_then_act_as_another_thread)
    assert np.asarray(x) == 2 and dev.engine.pools["staging"].reserved


def test_a_device_with_no_heaps_can_be_listed(dev):
    assert "0.0 GiB" in _details(replace(dev.info, heaps=()))


@pytest.mark.parametrize(("kind", "types"), [("discrete", AMD), ("integrated", SHARED)])
def test_threads_move_large_arrays_at_once_and_may_change_them_straight_away(pretend, kind, types):
    dev = pretend(kind, types)

    def round_trip(seed):
        data = np.random.default_rng(seed).integers(0, 256, 11 * MIB + seed, np.uint8)
        x, scratch = dev.array(~data), data.copy()
        with dev.stream() as stream:
            before = stream.download(x)
            stream.upload(x, scratch)
            scratch[:] = 0
        return np.array_equal(before.result(), ~data) and np.array_equal(np.asarray(x), data)

    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(round_trip, range(3)))


@pytest.mark.parametrize("direction", ["upload", "download"])
def test_ctrl_c_at_any_chunk_spoils_no_later_transfer(pretend, monkeypatch, direction):
    for module in staging, copier:
        monkeypatch.setattr(module, "PIECE_BYTES", 256)
    monkeypatch.setattr(staging, "SEGMENT_BYTES", 1024)
    dev, data = pretend("discrete", AMD), np.random.default_rng(0).integers(0, 256, (3, 12_000), np.uint8)
    x, out, finish = dev.array(data[0]), np.empty_like(data[0]), copier.finish
    for when in count():
        calls = count()

        def interrupted(pieces, calls=calls, when=when):
            if next(calls) == when:
                raise KeyboardInterrupt
            finish(pieces)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(staging, "finish", interrupted)
            x.write(data[2]) if direction == "upload" else x.read(out)
            break
        x.write(data[when % 2])
        assert np.array_equal(x.read(out), data[when % 2])
    assert when > staging.SEGMENTS
