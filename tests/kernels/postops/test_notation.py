from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.kernels.postops.notation import parse_chain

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
