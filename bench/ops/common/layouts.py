"""Moves arrays and shapes between the logical order of their axes, as in NCHW, and another layout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.kernels.postops.tags import axis_order

# A case's two usual layouts stand for their like in any number of axes.
ANY_RANK = {"nchw": "abx", "nhwc": "axb"}


def in_layout(array: NDArray[Any], layout: str) -> NDArray[Any]:
    return array.transpose(_order(layout, array.shape))


def in_nchw(array: NDArray[Any], layout: str) -> NDArray[Any]:
    return array.transpose(np.argsort(_order(layout, array.shape)))


def shape_in(shape: tuple[int, ...], layout: str) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in _order(layout, shape))


def _order(layout: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    return axis_order(ANY_RANK.get(layout, layout), shape, "A tensor")
