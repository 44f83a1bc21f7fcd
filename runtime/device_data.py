"""What arrays and images share: moving their contents to and from the host."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.runtime import dlpack
from vkiln.runtime.driver import unified
from vkiln.runtime.driver.images import DeviceImage
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.queue import StreamState
from vkiln.runtime.dtypes import convert
from vkiln.runtime.errors import ArgumentError

if TYPE_CHECKING:
    from vkiln.runtime.array import Array
    from vkiln.runtime.device import Device
    from vkiln.runtime.image import Image

_CHUNKS_IN_FLIGHT = 4


def as_bytes(data: NDArray[Any]) -> NDArray[np.uint8]:
    """View a contiguous array as flat bytes."""
    return data.reshape(-1).view(np.uint8)


class DeviceData:
    """The base class of Array and Image."""

    device: "Device"
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def storage(self) -> Region | DeviceImage:
        """The driver's object that holds the contents."""
        raise NotImplementedError

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("Reading from a device makes a copy. Use map() for a view of host memory.")
        return self.read() if dtype is None else self.read().astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU, 0

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy is False:
            raise BufferError(f'{self!r} cannot be shared without a copy. Only memory="host" can.')
        return dlpack.export(self.read(), **options)

    def read(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Wait for queued work that writes the contents, and copy them into `out` or a new NumPy array."""
        out, engine, storage = self.download_target(out), self.device.engine, self.storage
        if not (isinstance(storage, Region) and unified.read(engine.queue, storage, as_bytes(out))):
            engine.staging.download(storage, as_bytes(out), stream := StreamState(_CHUNKS_IN_FLIGHT, 1))
            engine.queue.wait(stream.last)
        return out

    def write(self, data: ArrayLike) -> None:
        """Replace the contents with data of the same shape, after queued work that uses them, and wait."""
        source, engine, storage = as_bytes(self.upload_source(data)), self.device.engine, self.storage
        if not (isinstance(storage, Region) and unified.write(engine.queue, storage, source)):
            engine.staging.upload(source, storage, stream := StreamState(_CHUNKS_IN_FLIGHT, 1))
            engine.queue.wait(stream.last)

    def fill(self, value: ArrayLike) -> None:
        """Set every item to `value`, after all work queued so far, and wait."""
        self.device.run(self.device.bind_fill(cast("Array | Image", self), value))

    def upload_source(self, data: ArrayLike) -> NDArray[Any]:
        """Return `data` contiguous and in this type, after checking its shape."""
        data = convert(data, self.dtype)
        if data.shape != self.shape:
            raise ArgumentError(f"Data of shape {data.shape} does not fit {self!r}.")
        return data

    def download_target(self, out: NDArray[Any] | None) -> NDArray[Any]:
        """Return `out` after checking that it matches, or a new NumPy array that does."""
        if out is None:
            return np.empty(self.shape, self.dtype)
        fits = isinstance(out, np.ndarray) and (out.shape, out.dtype) == (self.shape, self.dtype)
        if not (fits and out.flags.c_contiguous and out.flags.writeable):
            raise ArgumentError(f"out must be a writable, contiguous NumPy array that matches {self!r}.")
        return out
