"""Pooling in NumPy, as a check on the kernel."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray


def pool2d(
    x: NDArray[Any],
    op: str,
    size: tuple[int, int],
    stride: tuple[int, int],
    padding: tuple[int, int] = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> NDArray[np.float64]:
    """PyTorch's max_pool2d or avg_pool2d of `x` (n, c, h, w), in f64."""
    sides = [(0, 0), (0, 0), *((side, side) for side in padding)]

    def windows(values: NDArray[Any], on_padding: float, beyond: float) -> NDArray[Any]:
        padded = np.pad(values.astype(np.float64), sides, constant_values=on_padding)
        # With ceil_mode a last window may run past the padding, if it starts before the trailing padding.
        spare = [
            (0, min(s - 1, k - 1 - p) * ceil_mode) for k, s, p in zip(size, stride, padding, strict=True)
        ]
        padded = np.pad(padded, [(0, 0), (0, 0), *spare], constant_values=beyond)
        return sliding_window_view(padded, size, (2, 3))[:, :, :: stride[0], :: stride[1]]

    if op == "max":
        return np.asarray(windows(x, -np.inf, -np.inf).max((4, 5)))
    counts = windows(np.ones((1, 1, *x.shape[2:])), count_include_pad, 0).sum((4, 5))
    return np.asarray(windows(x, 0, 0).sum((4, 5)) / counts)
