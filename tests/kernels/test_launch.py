from hypothesis import given
from hypothesis import strategies as st

from vkiln.kernels.launch import divisor, spread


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
