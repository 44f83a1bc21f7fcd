"""The spin kernel's result in NumPy."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint32]


def xorshift(words: Words, steps: int) -> Words:
    """`steps` xorshift steps. A step is linear over GF(2), so its matrix is squared repeatedly."""
    columns = np.uint32(1) << np.arange(32, dtype=np.uint32)
    columns ^= columns << 13
    columns ^= columns >> 17
    columns ^= columns << 5
    for power in range(steps.bit_length()):
        if steps >> power & 1:
            words = _apply(columns, words)
        columns = _apply(columns, columns)
    return words


def _apply(columns: Words, words: Words) -> Words:
    """The XOR of the columns that each word's bits pick, looked up for half a word at a time."""
    low, high = np.zeros((2, 1), np.uint32)
    for bit in range(16):
        low, high = np.r_[low, low ^ columns[bit]], np.r_[high, high ^ columns[16 + bit]]
    return np.asarray(low[words & 0xFFFF] ^ high[words >> 16])
