"""depthwise.comp, which also takes narrow groups."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vkiln
from vkiln.kernels.conv.reference import conv2d
from vkiln.kernels.postops.reference import post_ops, store
from vkiln.runtime.dtypes import DTYPES

GROUPS = [(1, 1), (1, 1), (1, 1), (1, 2), (2, 1), (2, 2), (3, 3), (4, 4), (8, 8), (6, 4), (4, 6)]


def convolve(dev, x, weights, layout, operands=(), rank=0, **options):
    """Takes and returns NCHW. `rank` picks a tile, in the rule's order."""
    there, back = ((0, 2, 3, 1), (0, 3, 1, 2)) if layout == "nhwc" else ((0, 1, 2, 3),) * 2
    x, *operands = (dev.array(array.transpose(there)) for array in (x, *operands))
    options["impl"] = "glsl"  # a GPU would give some of the wider groups to the matrix kernel
    tiles = vkiln.Conv2d(dev, weights, layout=layout, **options).tiles(x.shape)
    conv = vkiln.Conv2d(dev, weights, layout=layout, tile=tiles[rank % len(tiles)], **options)
    out = conv.empty_output(x)
    out.write(np.full(out.shape, 77, out.dtype))
    dev.run(call := conv.bind(x, operands, out))
    assert "conv_depthwise" in call.kernel.label
    return np.asarray(out).transpose(back)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_any_layer_and_tile_is_exact_on_integers(dev, layout, seed):
    rng = np.random.default_rng(seed)
    groups, (channels, filters) = int(rng.choice([2, 3, 4, 6, 8])), rng.choice(GROUPS)
    dtype = DTYPES[rng.choice(["f32", "f16", "bf16", "s8"])]
    taps = rng.integers(1, 6 if channels == 1 else 4, 2)
    stride, dilation = (tuple(rng.choice(some, 2).tolist()) for some in ([1, 1, 2, 3], [1, 1, 1, 2]))
    padding = tuple(rng.integers(-1, 4, 4).tolist())
    size = (taps - 1) * dilation + rng.integers(3, 12, 2)
    if rng.random() < 0.6:  # Rows of whole quads take wide loads and stores.
        size[1] += -size[1] % 4
        padding = (*padding[:3], int((taps[1] - 1) * dilation[1] - padding[2]))
    x = rng.integers(-3, 4, (2, groups * channels, *size)).astype(dtype)
    weights = rng.integers(-3, 4, (groups * filters, channels, *taps)).astype(dtype)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    options["bias"] = rng.integers(-9, 9, len(weights))
    sums = conv2d(x, weights, **options)
    chain = rng.choice(["", "add+mul", "add+mul+sum+relu+abs"])
    operands = [rng.integers(-3, 4, shape).astype("f2") for shape in (sums.shape, (1, len(weights), 1, 1))]
    operands, out_dtype = operands if chain else [], rng.choice([dtype, DTYPES["f16"]])
    found = convolve(
        dev, x, weights, layout, operands, rng.integers(99), post_ops=chain, out_dtype=out_dtype, **options
    )
    expected = post_ops(chain, sums, operands, np.full(sums.shape, 77))
    np.testing.assert_array_equal(found, store(expected, out_dtype))


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("channels", [1, 2, 4])
def test_nan_and_infinity_stay_in_their_group_and_window(dev, layout, channels):
    x, weights = np.ones((2, 3 * channels, 8, 8), np.float16), np.ones((3 * channels, channels, 3, 3), "f2")
    x[0, 0, 3, 7], x[1, channels, 0, 0], x[1, 0, 7, 4] = np.nan, np.inf, -np.inf
    options = {"padding": (1, 1, 1, 1), "groups": 3}
    np.testing.assert_array_equal(convolve(dev, x, weights, layout, **options), conv2d(x, weights, **options))


def test_a_gpu_gives_small_inputs_with_groups_of_eight_to_the_matrix_kernel(dev, monkeypatch):
    monkeypatch.setattr(dev, "info", replace(dev.info, kind="discrete", compute_units=1))
    weights = np.ones((16, 8, 1, 1), np.float16)
    conv = vkiln.Conv2d(dev, weights, groups=2)
    has_matrices = "matrix" in dict(conv.alternatives((1, 16, 4, 4)))
    for side, impl in ((4, "matrix" if has_matrices else "glsl"), (32, "glsl")):
        x = dev.array(np.ones((1, 16, side, side), np.float16))
        assert (np.asarray(conv(x)) == 8).all()
        assert conv.choice[:2] == (impl, conv.tiles(x.shape)[0]) == conv.alternatives(x.shape)[0]
