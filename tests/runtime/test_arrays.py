import gc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from numpy.testing import assert_array_equal

from vkiln.runtime.driver.staging import SEGMENT_BYTES, SEGMENTS
from vkiln.runtime.dtypes import DTYPES, dtype_name
from vkiln.runtime.errors import ArgumentError

MEMORIES = ["device", "host", "staging"]


def random_bits(count, dtype, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize), dtype)


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("name", DTYPES)
def test_every_type_keeps_its_bits(dev, name, memory):
    data = random_bits(3 * 37, DTYPES[name]).reshape(3, 37)
    array = dev.array(data, memory=memory)
    back = np.asarray(array)
    assert (back.dtype, back.shape, back.tobytes()) == (data.dtype, data.shape, data.tobytes())
    assert (array.size, array.nbytes, len(array), dtype_name(array.dtype)) == (111, data.nbytes, 3, name)


GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
AWKWARD = {
    "transposed": GRID.T,
    "strided": GRID[::2, ::-3],
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "big-endian": GRID.astype(">f4"),
    "empty": np.empty((0, 5), np.int16),
    "no axes": np.float32(3),
    "list": [[1, 2], [3, 4]],
    "structured": np.array([(1, 2.5)], [("a", "u4"), ("b", "f4")]),
}


@pytest.mark.parametrize("memory", MEMORIES[:2])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_numpy_arrays(dev, name, memory):
    back = np.asarray(dev.array(AWKWARD[name], memory=memory))
    assert back.shape == np.shape(AWKWARD[name])
    assert_array_equal(back, AWKWARD[name])


def test_f16_subnormals_survive_and_conversion_is_numpys(dev):
    assert np.asarray(dev.array([2.0**-24], np.float16))[0] == 2.0**-24
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    values = np.concatenate([halves, -halves, (halves[1:] + halves[:-1]) / 2])
    assert np.asarray(dev.array(values, np.float16)).tobytes() == values.astype(np.float16).tobytes()


def test_bf16_rounds_to_nearest_even(dev):
    bits = np.array([0x3F808000, 0x3F818000, 0x7F7FFFFF, 0x7F800001, 0x7FFFFFFF], np.uint32)
    back = np.asarray(dev.array(bits.view(np.float32), "bf16"))
    assert back.view(np.uint16)[:3].tolist() == [0x3F80, 0x3F82, 0x7F80]
    assert np.isnan(back[3:].astype(np.float32)).all()


def test_a_transfer_larger_than_the_staging_ring(own_dev):
    data = np.arange((SEGMENTS + 2) * SEGMENT_BYTES // 4 + 3, dtype=np.uint32)
    array = own_dev.empty(data.shape, data.dtype)
    with own_dev.stream(depth=100) as stream:
        stream.upload(array, data)
        back = stream.download(array)
    assert np.array_equal(back.result(), data)
    assert own_dev.engine.pools["staging"].reserved <= SEGMENTS * SEGMENT_BYTES


@given(key=basic_indices((4, 3, 5), allow_newaxis=True))
@settings(max_examples=60)
def test_slices_are_views_exactly_when_contiguous(dev, key):
    data = np.arange(60, dtype=np.int16).reshape(4, 3, 5)
    array = dev.array(data)
    if not np.asarray(data[key]).flags.c_contiguous:
        with pytest.raises(ArgumentError, match="not contiguous"):
            array[key]
        return
    assert_array_equal(np.asarray(array[key]), data[key], strict=True)
    array[key] = data[key] = -data[key]
    assert_array_equal(np.asarray(array), data)


def test_reshape_view_and_words(dev):
    data = np.arange(6, dtype=np.uint8)
    array = dev.array(data)
    assert_array_equal(np.asarray(array.reshape(-1, 2)), data.reshape(3, 2), strict=True)
    assert_array_equal(np.asarray(array.view(np.uint16)), data.view(np.uint16), strict=True)
    assert np.asarray(array.words()).tobytes()[:6] == data.tobytes()
    assert array.words().shape == (2,)
    assert array[:4].overlaps(array[3:]) and not array[:3].overlaps(array[3:])


@pytest.mark.parametrize(
    ("name", "value"), [("u8", 7), ("f16", 1.5), ("f32", -2.0), ("f64", 0.1), ("s64", -1), ("bf16", 3.0)]
)
@pytest.mark.parametrize("part", [slice(0, 20_000), slice(1, 19_998), slice(5, 6), slice(3, 3)])
def test_fill_touches_only_its_view(dev, name, value, part):
    expected = np.zeros(20_000, DTYPES[name])
    array = dev.zeros(20_000, name)
    array[part] = expected[part] = value
    assert np.asarray(array).tobytes() == expected.tobytes()


def test_copies_may_overlap(dev):
    array = dev.array(np.arange(10, dtype=np.uint8))
    dev.run(dev.bind_copy(array[:7], array[3:]))
    assert np.asarray(array).tolist() == [0, 1, 2, 0, 1, 2, 3, 4, 5, 6]


def test_map_is_the_memory_itself(dev, add):
    array = dev.zeros(4, np.uint32, memory="host")
    with array.map() as view:
        view[:] = [1, 2, 3, 4]
    with dev.stream() as stream:
        stream.run(add(array, 10))
        with array[1:].map() as later:
            assert later.tolist() == [12, 13, 14]
            assert np.shares_memory(view, later)


def test_a_mapped_view_outlives_its_array_and_device(own_dev):
    with own_dev.array([1, 2, 3], memory="host").map() as view:
        pass
    gc.collect()
    own_dev.array([7, 8, 9], memory="host")
    own_dev.close()
    assert view.tolist() == [1, 2, 3]


def test_read_into_an_existing_array(dev):
    out = np.empty(3, np.int64)
    assert dev.array([1, 2, 3]).read(out) is out
    assert out.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda dev: dev.empty(-1), "negative"),
        (lambda dev: dev.empty(2.5), "integer"),
        (lambda dev: dev.empty(1, np.complex64), "complex64"),
        (lambda dev: dev.empty(1, "flaot"), "flaot"),
        (lambda dev: dev.empty(1, memory="Hots"), "Did you mean 'host'"),
        (lambda dev: dev.array(["text"]), "cannot hold"),
        (lambda dev: dev.array([[1], [2, 3]]), "cannot go on a device"),
        (lambda dev: dev.array([300], np.uint8), "u8 cannot hold"),
        (lambda dev: dev.array([1.5], np.int32), "s32 cannot hold"),
        (lambda dev: dev.empty(3).write(np.zeros(4)), r"shape \(4,\)"),
        (lambda dev: dev.empty(3).read(np.zeros(3)), "out must be"),
        (lambda dev: dev.empty(3).reshape(2), "reshape"),
        (lambda dev: dev.empty(3, "u8").view(np.float32), "whole number"),
        (lambda dev: dev.empty(3)[3], "out of bounds"),
        (lambda dev: dev.empty(3)[[0, 1]], "integers and slices"),
        (lambda dev: dev.empty(3).map().__enter__(), 'memory="host"'),
        (lambda dev: dev.bind_copy(dev.empty(3), dev.empty(4)), "differ"),
        (lambda dev: dev.bind_fill(dev.empty(3), [1, 2]), "one value"),
    ],
)
def test_bad_input_is_named(dev, attempt, message):
    with pytest.raises(ArgumentError, match=message):
        attempt(dev)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), max_size=8))
@settings(max_examples=25)
def test_queued_transfers_see_the_array_as_it_was(dev, parts):
    expected, array, downloads = np.zeros(50, np.uint8), dev.zeros(50, np.uint8), []
    with dev.stream() as stream:
        for number, (start, stop) in enumerate(parts, 1):
            expected[start:stop] = number
            stream.upload(array[start:stop], expected[start:stop])
            downloads.append((stream.download(array), expected.copy()))
    for download, then in downloads:
        assert download.done()
        assert_array_equal(download.result(), then)
