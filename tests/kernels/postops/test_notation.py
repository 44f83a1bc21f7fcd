from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vkiln
from vkiln.kernels.postops.notation import Operand, parse_chain
from vkiln.runtime.errors import ArgumentError, UnsupportedError

numbers = st.floats(width=32, allow_nan=False, allow_infinity=False)


def test_every_spelling():
    stages = parse_chain(
        " Binary_ADD:F16:per_oc:axb + eltwise_clip_v2_dst:-1e+1:+inf:2+SUM:0.5+prelu:9+relu:0.5 "
    )
    assert [(s.operation, s.a, s.b, s.scale, *s.operands) for s in stages] == [
        ("add", 0, 0, 1, Operand("f16", "per_oc", "axb")),
        ("clip", -10, np.inf, 2),
        ("sum", 0.5, 0, 1),
        ("prelu", 0, 0, 1, Operand(policy=9)),
        ("leaky_relu", 0.5, 0, 1),
    ]


def test_spellings_of_onednn_logs():
    stages = parse_chain(
        "eltwise_linear+eltwise_elu_use_dst_for_bwd:2+srelu:1+binary_select:u8.31.acdeb:common"
    )
    assert [(s.operation, s.a, *s.operands) for s in stages] == [
        ("linear", 0),
        ("elu", 2),
        ("soft_relu", 1),
        ("select", 0, Operand("u8", 31, "acdeb"), Operand(policy=0)),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "dw:k3s1p1:u8",
        "dw_k3s2p1",
        "add:f64",
        "add:s8:14:aBcd32b",
        "add:f32:3:any:8x1",
        "select+" * 16 + "relu",
    ],
)
def test_what_only_onednn_runs_is_unsupported(text):
    with pytest.raises(UnsupportedError):
        parse_chain(text)


@pytest.mark.parametrize("name", ["celu", "glu", "softmax", "softsign", "rsqrt", "log2", "tan", "hardshrink"])
def test_another_function_is_not_suggested(name):
    with pytest.raises(ArgumentError, match=f"No stage computes {name}"):
        parse_chain(name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("+".join(["relu"] * 33), "at most 32 stages"),
        ("add+rellu", "Post-op 2, 'rellu': Unknown stage. Did you mean 'relu'"),
        ("swish", "swish:1"),
        ("relu+", "too many"),
        ("dw:k3s1p1+rellu", "Unknown stage"),
        ("dw:k3z1", "is written as"),
        ("add:f23", "Unknown operand type"),
        ("select:f32:s8", "Unknown policy"),
        ("relu6:3", "Too many parameters"),
        ("add:f32:per_channel", "Unknown policy"),
        ("add:f32:64", "at most 63"),
        ("add:f32:2:nhcc", "Unknown tag"),
        ("linear:1:two", "b must be a number"),
        ("linear:nan", "finite"),
        ("linear:1e39", "finite"),
        ("sum:1:0:f32:1", "Too many parameters"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ArgumentError, match=message):
        parse_chain(text)


@given(st.lists(st.tuples(numbers, numbers, numbers), max_size=32))
def test_parameters_survive(parameters):
    stages = parse_chain("+".join(f"linear:{a!r}:{b!r}:{scale!r}" for a, b, scale in parameters))
    assert [(stage.a, stage.b, stage.scale) for stage in stages] == parameters


@given(
    st.lists(
        st.sampled_from(["add", "sum", "pow", "prelu", "select", "f16", "abx", ".", ":", "+", "1e", "-", "2"])
        | st.text(max_size=2)
    )
)
def test_any_text_parses_to_itself_or_is_refused(words):
    with suppress(vkiln.Error):
        stages = parse_chain("".join(words))
        assert parse_chain("+".join(stage.text for stage in stages)) == stages
