"""The inputs and outputs of a case that are images."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vkiln.bench.core.interval import Interval
from vkiln.runtime.formats import format_named

ALMOST_A_STEP = 0.99  # Vulkan may round a normalised value to either of the two nearest integers


class ImageKind(NamedTuple):
    """The arguments of `Device.image`, apart from the data."""

    format: str | None = None
    dims: int = 2
    layered: bool = False

    @property
    def is_normalised(self) -> bool:
        return self.format is not None and format_named(self.format).is_normalised


def as_seen(stored: NDArray[Any]) -> NDArray[np.float64]:
    """What a shader reads from the integers of a normalised format."""
    return np.asarray(np.maximum(stored / np.iinfo(stored.dtype).max, -1.0))


def as_stored(written: Interval, dtype: DTypeLike) -> Interval:
    """The integers that a normalised format may hold after a shader has written these values."""
    info = np.iinfo(np.dtype(dtype).name)
    least = -1 if info.min else 0
    low = np.ceil(np.clip(written.low, least, 1) * info.max - ALMOST_A_STEP)
    high = np.floor(np.clip(written.high, least, 1) * info.max + ALMOST_A_STEP)
    # NaN may become anything, and the two least signed integers both stand for -1.
    low = np.where(written.nan | (low == -info.max), info.min, low + 0.0)
    return Interval(low, np.where(written.nan, info.max, high), np.zeros_like(written.nan))
