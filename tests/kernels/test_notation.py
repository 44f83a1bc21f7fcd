from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.kernels.conv.tile import Tile
from vkiln.kernels.launch import divisor, spread
from vkiln.kernels.postops.broadcast import find_runs
from vkiln.kernels.postops.notation import Stage, parse_chain

numbers = st.floats(width=32, allow_nan=False, allow_infinity=False)


def test_every_spelling():
    stages = parse_chain(
        " Binary_ADD:F16:per_oc:axb + eltwise_clip_v2_dst:-1e+1:+inf:2+SUM:0.5+prelu:9+relu:0.5 "
    )
    assert [(s.operation, s.a, s.b, s.scale, s.dtype, s.axes, s.layout) for s in stages] == [
        ("add", 0, 0, 1, "f16", "c", "nhwc"),
        ("clip", -10, np.inf, 2, None, None, None),
        ("sum", 0.5, 0, 1, None, None, None),
        ("prelu", 0, 0, 1, None, "nw", None),
        ("leaky_relu", 0.5, 0, 1, None, None, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("+".join(["relu"] * 33), "at most 32 stages"),
        ("add+rellu", "Post-op 2, 'rellu': Unknown stage. Did you mean 'relu'"),
        ("swish", "swish:1"),
        ("relu+", "too many"),
        ("select", "select stage is not supported"),
        ("dw:k3s1p1", "dw stage is not supported"),
        ("add:f64", "Unknown operand type"),
        ("add:f32:per_channel", "Unknown policy"),
        ("add:f32:16", "at most 15"),
        ("add:f32:2:aBcd8b", "Unknown tag"),
        ("linear:1:two", "b must be a number"),
        ("linear:nan", "finite"),
        ("linear:1e39", "finite"),
        ("sum:1:0:f32", "Too many parameters"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(vkiln.Error, match=message):
        parse_chain(text)


@given(st.lists(st.tuples(numbers, numbers, numbers), max_size=32))
def test_parameters_survive(parameters):
    stages = parse_chain("+".join(f"linear:{a!r}:{b!r}:{scale!r}" for a, b, scale in parameters))
    assert [(stage.a, stage.b, stage.scale) for stage in stages] == parameters


@given(
    st.lists(
        st.sampled_from(["add", "sum", "pow", "prelu", "f16", "abx", ":", "+", "1e", "-", "2"])
        | st.text(max_size=2)
    )
)
def test_any_text_parses_to_itself_or_is_refused(words):
    with suppress(vkiln.Error):
        stages = parse_chain("".join(words))
        assert parse_chain("+".join(stage.text for stage in stages)) == stages


@given(st.builds(Tile, *[st.integers(1, 999)] * 6))
def test_tiles_survive_as_text(tile):
    assert Tile.parse(str(tile)) == tile


@given(
    sizes=st.tuples(*[st.integers(1, 4)] * 4),
    mask=st.integers(0, 15),
    layout=st.sampled_from(["nchw", "nhwc"]),
    tag=st.sampled_from(["nchw", "nhwc"]),
)
def test_runs_index_as_numpy_broadcasts(sizes, mask, layout, tag):
    size = dict(zip("nchw", sizes, strict=True))
    axes = "".join(axis for bit, axis in enumerate("nchw") if mask >> bit & 1)
    out, shape = tuple(size[a] for a in layout), tuple(size[a] if a in axes else 1 for a in tag)
    operand = np.arange(np.prod(shape)).reshape(shape).transpose([tag.index(axis) for axis in layout])
    runs = find_runs(Stage("add", "add", axes=axes, layout=tag), shape, out, layout)
    at = np.arange(np.prod(out))
    assert len(runs) <= 3
    found = sum((at // run.step % run.length * run.operand_step for run in runs), 0 * at)
    np.testing.assert_array_equal(found, np.broadcast_to(operand, out).ravel())


@given(st.integers(0, 2**31 - 1), st.integers(1, 2**31 - 1) | st.integers(1, 100))
def test_divisors_divide(n, d):
    _, multiplier, shift, _ = divisor(d)
    assert multiplier < 2**32
    assert ((n * multiplier >> 32) + n) >> shift == n // d


@given(st.integers(0, 2**31))
def test_spread_covers_the_groups_within_the_limit(groups):
    x, y = spread(groups)
    assert max(x, y) <= 65_535
    assert groups <= x * y < groups + y
