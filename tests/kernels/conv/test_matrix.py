"""The kinds of tile of matrix.comp, and its paths that depend on which invocation holds which element."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln
from vkiln.kernels.conv import packing as matrix_packing
from vkiln.kernels.conv.layout import FragmentLayout
from vkiln.kernels.conv.reference import conv2d

SHAPE, LANES, HALF = (16, 16, 16), 32, np.dtype(np.float16)


def check(dev, tile, layout="nhwc", size=(5, 6), taps=3, filters=72, dtype=np.float16, out_dtype=None):
    """Compares a convolution with its reference, and returns the packing that it used."""
    random, order = np.random.default_rng(0), (0, 2, 3, 1) if layout == "nhwc" else (0, 1, 2, 3)
    x = random.integers(-1, 2, (2, 128, *size)).astype(dtype)
    weights = random.integers(-1, 2, (filters, 128, taps, taps)).astype(dtype)
    bias, out_dtype = np.arange(filters) % 7, out_dtype or dtype
    conv = vkiln.Conv2d(dev, weights, bias, layout=layout, out_dtype=out_dtype, impl="matrix", tile=tile)
    expected = conv2d(x, weights) + bias[:, None, None]
    found = np.asarray(conv(dev.array(x.transpose(order))))
    np.testing.assert_array_equal(found, expected.transpose(order))
    [(_, packing)] = conv._packed
    return packing


@pytest.mark.parametrize(
    ("tile", "filters", "dtype", "out_dtype"),
    [
        ("2x2w1x2d2", 72, np.float16, None),
        ("1x4w2x1d1", 44, np.float16, np.float32),
        ("1x2w1x1d2", 37, np.float16, None),
        ("1x4w1x1d1", 48, np.int8, None),
    ],
)
def test_weights_and_sums_stay_in_registers(dev, tile, filters, dtype, out_dtype):
    packing = check(dev, tile, filters=filters, dtype=dtype, out_dtype=out_dtype)
    assert packing.by_lane
    assert packing.held_pixels


@pytest.mark.parametrize("unsuited", [["weight_places"], ["held_rows"], ["weight_places", "held_rows"]])
def test_a_layout_that_does_not_suit_takes_the_portable_path(dev, monkeypatch, unsuited):
    read = FragmentLayout.read
    monkeypatch.setattr(matrix_packing, "_LAYOUTS", {})
    monkeypatch.setattr(
        FragmentLayout,
        "read",
        lambda *given: FragmentLayout(**vars(read(*given)) | dict.fromkeys(unsuited, ())),
    )
    packing = check(dev, "1x2w1x1d1")
    assert packing.by_lane == ("weight_places" not in unsuited)
    assert bool(packing.held_pixels) == ("held_rows" not in unsuited)


@pytest.mark.parametrize("tile", ["3x2w2x1d2", "2x1w1x2d4s2"])
@pytest.mark.parametrize(("size", "taps"), [((6, 6), 1), ((5, 7), 1), ((4, 6), 1), ((3, 34), 3), ((3, 6), 3)])
def test_quads_and_pieces_along_the_pixels_or_not_in_nchw(dev, tile, size, taps):
    check(dev, tile, "nchw", size, taps, filters=37)


@settings(max_examples=20)
@given(
    tile=st.sampled_from(["1x1w1x1d1v", "2x2w2x1d2v", "3x1w1x3d1v", "2x1w1x2d2s2v"]),
    dtype=st.sampled_from([np.float16, np.int8]),
    size=st.tuples(st.integers(1, 3), st.integers(5, 12), st.integers(9, 15)),
    taps=st.tuples(st.integers(1, 3), st.integers(2, 5)),
    stride=st.tuples(st.integers(1, 2), st.integers(1, 3)),
    dilation=st.tuples(st.integers(1, 2), st.integers(1, 2)),
    padding=st.tuples(*[st.integers(0, 2)] * 4),
    groups=st.integers(1, 2),
)
def test_stacked_tiles(dev, tile, dtype, size, taps, stride, dilation, padding, groups):
    random, (batch, *image) = np.random.default_rng(0), size
    x = random.integers(-1, 2, (batch, 64 * groups, *image)).astype(dtype)
    weights = random.integers(-1, 2, (50 * groups, 64, *taps)).astype(dtype)
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    expected = conv2d(x, weights, **geometry).transpose(0, 2, 3, 1)
    shortcut = random.integers(-9, 9, expected.shape).astype(np.float32)
    options = {"layout": "nhwc", "post_ops": "add", "out_dtype": np.float32, "impl": "matrix", "tile": tile}
    conv = vkiln.Conv2d(dev, weights, **geometry, **options)
    found = conv(dev.array(x.transpose(0, 2, 3, 1)), [dev.array(shortcut)])
    np.testing.assert_array_equal(np.asarray(found), expected + shortcut)


@pytest.mark.parametrize(("layout", "taps"), [("nhwc", 1), ("nhwc", 3), ("nchw", 1), ("nchw", 3)])
def test_a_last_step_that_is_partly_padding_reads_no_other_pixel(dev, layout, taps):
    order = (0, 2, 3, 1) if layout == "nhwc" else (0, 1, 2, 3)
    x, weights = np.ones((2, 240, 4, 4), np.float16), np.ones((24, 240, taps, taps), np.float16)
    x[1] = np.nan  # in memory, it follows the first image's last channel
    conv = vkiln.Conv2d(dev, weights, layout=layout, impl="matrix", tile="1x2w1x1d4")
    found = np.asarray(conv(dev.array(x.transpose(order))))
    np.testing.assert_array_equal(found, conv2d(x, weights).transpose(order))


def test_touching_the_weights_changes_no_result(dev):
    conv = vkiln.Conv2d(
        dev, np.ones((16, 64, 1, 1), np.float16), np.arange(16.0), impl="matrix", tile="1x1w1x1d1"
    )
    x, algorithm = np.ones((4, 64, 8, 8), np.float16), conv._algorithm
    assert algorithm.launch(conv._tile, conv._extent(x.shape)).constants["TOUCHES"] > 0
    assert (np.asarray(conv(dev.array(x))) == 64 + np.arange(16)[:, None, None]).all()


def report(rows, columns, lengths=64):
    """What a pipeline reports if element e of lane l is at rows[l, e], columns[l, e] in every fragment."""
    lane, element, number = np.zeros((3, 16, 16), int)
    lane[rows, columns], element[rows, columns] = np.indices(rows.shape)
    number = (8 * lane + element).astype(np.float32)
    halves = [np.pad((0x10 + each).astype(np.uint16).ravel(), (0, 256)) for each in (lane, 2 * element)]
    return np.concatenate(
        [*(each.view(np.uint32) for each in halves), number.view(np.uint32).ravel(), [lengths]]
    ).astype(np.uint32)


def test_nvidias_layout_is_read():
    lane, element = np.indices((LANES, 8))
    rows, columns = lane // 4 + element // 4 * 8, lane % 4 * 2 + element % 2 + element // 2 % 2 * 8
    layout = FragmentLayout.read(report(rows, columns), SHAPE, HALF, LANES, 4)
    assert layout.held_rows == tuple((row, row + 8) for row in range(8))
    assert layout.weight_places[:4] == (0, 1, 8, 9)
    assert not FragmentLayout.read(report(rows, columns), SHAPE, HALF, LANES, 1).held_rows
    assert not FragmentLayout.read(report(columns, rows), SHAPE, HALF, LANES, 4).held_rows
    assert FragmentLayout.read(report(rows, columns, lengths=128), SHAPE, HALF, LANES, 4) == FragmentLayout()


def test_no_answer_is_no_layout():
    silence = np.zeros(FragmentLayout.report_words(SHAPE), np.uint32)
    assert FragmentLayout.read(silence, SHAPE, HALF, LANES, 4) == FragmentLayout()
