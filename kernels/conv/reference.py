"""Convolution in NumPy, as a check on the kernels. It shares no code with them."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def conv2d(
    x: NDArray[Any],
    weights: NDArray[Any],
    bias: NDArray[Any] | None = None,
    stride: tuple[int, int] = (1, 1),
    padding: tuple[int, int, int, int] = (0, 0, 0, 0),
    dilation: tuple[int, int] = (1, 1),
    groups: int = 1,
    dtype: DTypeLike = np.float64,
) -> NDArray[Any]:
    """Convolve `x` (n, c, h, w) with `weights` (out, c/groups, kh, kw), computing in `dtype`.

    `padding` is (top, bottom, left, right), and crops where it is negative.
    """
    out_channels, depth, kh, kw = weights.shape
    (sh, sw), (dh, dw) = stride, dilation
    image = _padded(x.transpose(0, 2, 3, 1).astype(dtype), padding)
    batch, height, width, _ = image.shape
    oh, ow = (height - (kh - 1) * dh - 1) // sh + 1, (width - (kw - 1) * dw - 1) // sw + 1

    # One product per image and filter row: (groups, pixels, kw·depth) by (groups, kw·depth, out/groups).
    filters = weights.astype(dtype).reshape(groups, -1, depth, kh, kw).transpose(3, 0, 4, 2, 1)
    filters = filters.reshape(kh, groups, kw * depth, -1)
    columns = np.arange(ow)[:, None] * sw + np.arange(kw) * dw
    y = np.zeros((batch, groups, oh * ow, out_channels // groups), dtype)
    for n in range(batch):
        taps = image[n].take(columns, axis=1).reshape(height, ow, kw, groups, depth).transpose(3, 0, 1, 2, 4)
        for row in range(kh):
            y[n] += taps[:, row * dh :: sh][:, :oh].reshape(groups, oh * ow, kw * depth) @ filters[row]
    result = y.transpose(0, 1, 3, 2).reshape(batch, out_channels, oh, ow)
    return result if bias is None else result + bias.astype(dtype)[:, None, None]


def _padded(image: NDArray[Any], padding: tuple[int, int, int, int]) -> NDArray[Any]:
    top, bottom, left, right = (max(side, 0) for side in padding)
    image = np.pad(image, ((0, 0), (top, bottom), (left, right), (0, 0)))
    top, bottom, left, right = (max(-side, 0) for side in padding)
    return image[:, top : image.shape[1] - bottom, left : image.shape[2] - right]
