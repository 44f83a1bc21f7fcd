"""Reductions in NumPy, as a check on the kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def reduce(x: NDArray[Any], op: str, axis: int | tuple[int, ...] | None = None) -> NDArray[Any]:
    """The sum, min or max, in s64 or f64."""
    wide = x.astype(np.int64 if x.dtype.kind in "iu" else np.float64)
    return np.asarray(getattr(wide, op)(axis=axis))
