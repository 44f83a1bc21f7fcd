"""How far f32 arithmetic may stray from the references. docs/verify.md gives the reasons."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkiln.bench.core.interval import ULP, Interval, Reals

DIVISION = 2.5 * ULP


def summed(
    total: Reals, magnitude: Reals, terms: int, whole: bool, dtype: DTypeLike = np.float32
) -> Interval:
    """A sum in `dtype`, in any order, of `terms` products whose finite magnitudes add up to `magnitude`.

    Sums of `whole` numbers are exact below 2^24. If a partial sum can overflow, any result is allowed.
    """
    info = np.finfo(np.dtype(dtype).name)
    unit = float(info.eps) + 2.0**-53  # The reference rounds too.
    error = magnitude * np.expm1(terms * unit) + terms * float(info.smallest_normal)
    allowed = Interval.around(total, error * (magnitude >= 2**24) if whole else error)
    if (overflows := magnitude + error > info.max).any():
        anything = np.where(overflows, np.inf, np.nan)
        allowed |= Interval(-anything, anything, overflows)
    return allowed


def is_whole(*arrays: NDArray[Any]) -> bool:
    return all(np.array_equal(array, np.rint(array)) for array in arrays)
