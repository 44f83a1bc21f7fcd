"""A linear layer in NumPy, as a check on the kernels."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def linear(
    x: NDArray[Any], weights: NDArray[Any], bias: NDArray[Any] | None = None, dtype: DTypeLike = np.float64
) -> NDArray[Any]:
    """Multiply `x` (..., in) by `weights` (out, in), computing in `dtype`."""
    y: NDArray[Any] = x.astype(dtype) @ weights.astype(dtype).T
    return y if bias is None else y + bias.astype(dtype)
