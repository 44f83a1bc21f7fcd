import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkiln import ArgumentError
from vkiln.runtime.parsing import one_of, parse_shard


def test_a_choice_may_have_any_letter_case():
    assert one_of("NCHW", ("nhwc", "nchw"), "layout") == "nchw"
    with pytest.raises(ArgumentError, match=r"Unknown layout 'nchww'\. Did you mean 'nchw'"):
        one_of("nchww", ("nhwc", "nchw"), "layout")


@given(st.integers(-2, 20), st.integers(-2, 20))
def test_a_shard_is_from_1_to_n(part, parts):
    if 1 <= part <= parts:
        assert parse_shard("shard", f"{part}/{parts}") == (part, parts)
    else:
        with pytest.raises(ArgumentError, match="shard cannot be"):
            parse_shard("shard", f"{part}/{parts}")


@pytest.mark.parametrize("text", ["", "2", "1/2/3", "a/b", "1.0/2", "1/" + "9" * 5000])
def test_other_text_is_no_shard(text):
    with pytest.raises(ArgumentError, match="Write i/n"):
        parse_shard("shard", text)
