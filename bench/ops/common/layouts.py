"""Moves arrays and shapes between NCHW and another layout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ORDERS = {"nchw": (0, 1, 2, 3), "nhwc": (0, 2, 3, 1)}


def in_layout(array: NDArray[Any], layout: str) -> NDArray[Any]:
    return array.transpose(ORDERS[layout])


def in_nchw(array: NDArray[Any], layout: str) -> NDArray[Any]:
    return array.transpose(np.argsort(ORDERS[layout]))


def shape_in(shape: tuple[int, ...], layout: str) -> tuple[int, ...]:
    return tuple(shape[axis] for axis in ORDERS[layout])
