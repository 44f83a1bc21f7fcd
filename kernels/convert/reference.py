"""Layout and type conversion in NumPy, as a check on the kernel."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkiln.kernels.postops.reference import store


def convert(
    x: NDArray[Any], dtype: DTypeLike, layout: str = "nchw", out_layout: str = "nchw"
) -> NDArray[Any]:
    return store(x if layout == out_layout else np.einsum(f"{layout}->{out_layout}", x), dtype)
