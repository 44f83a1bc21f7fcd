"""Arrays on a device. They are always contiguous, in C order."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vkiln.runtime import dlpack
from vkiln.runtime.device_data import DeviceData
from vkiln.runtime.driver.hazards import Footprint
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.timeline import deadline_after
from vkiln.runtime.dtypes import as_dtype, dtype_name
from vkiln.runtime.errors import ArgumentError, SliceError, UnsupportedError
from vkiln.runtime.formats import Format, format_named

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

Shape = int | Sequence[int]


def as_shape(shape: Shape) -> tuple[int, ...]:
    """Return an integer, or a sequence of them, as a checked tuple."""
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise ArgumentError(f"A shape is an integer or a sequence of them, not {shape!r}.") from None
    if min(sizes, default=0) < 0:
        raise ArgumentError(f"The shape {sizes} has a negative size.")
    return sizes


class _Mapping:
    """The `base` of a mapped NumPy view. It keeps the memory mapped and allocated while the view exists."""

    def __init__(self, array: "Array") -> None:
        self._keep = array.region, array.device.engine.context.lease()
        self.__array_interface__ = array.region.host.__array_interface__


class Array(DeviceData):
    """A contiguous array in C order on one device. `Device.array`, `empty` and `zeros` make one.

    `shape` and `dtype` are as in NumPy, and `device` is its Device. `np.asarray(array)` reads it back.
    Indexing, `reshape`, `view` and `words` return views of the same memory, which is freed once no view and
    no queued work refers to it.
    """

    def __init__(
        self, device: "Device", region: Region, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self.device: Device = device
        self.region, self.shape, self.dtype = region, shape, dtype

    def __repr__(self) -> str:
        return f"<Array {dtype_name(self.dtype)}{list(self.shape)}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An array with no axes has no length.")
        return self.shape[0]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of items."""
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The number of bytes."""
        return self.region.size

    @property
    def storage(self) -> Region:
        """The driver's object that holds the contents."""
        return self.region

    @property
    def address(self) -> int:
        """Its address on the device, to store in another array. See docs/arguments.md."""
        if "bufferDeviceAddress" not in self.device.info.features:
            raise UnsupportedError(f"{self.device.info.name} lacks the feature bufferDeviceAddress.")
        return self.region.address

    def overlaps(self, other: "Array") -> bool:
        """Return whether the two arrays share any byte of memory."""
        return self.region.overlaps(other.region)

    def reshape(self, *shape: Any) -> "Array":
        """Return a view with another shape, in which one size may be -1."""
        try:
            return Array(self.device, self.region, self._index_proxy().reshape(*shape).shape, self.dtype)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"Cannot reshape {self!r}: {error}.") from None

    def view(self, dtype: DTypeLike) -> "Array":
        """Return the same bytes as another type. The last axis grows or shrinks to fit."""
        dtype, shape = as_dtype(dtype), self.shape
        if dtype.itemsize != self.dtype.itemsize:
            last, left_over = divmod(prod(shape[-1:]) * self.dtype.itemsize, dtype.itemsize)
            if left_over:
                raise ArgumentError(f"The last axis of {self!r} is not a whole number of {dtype} items.")
            shape = (*shape[:-1], last)
        return Array(self.device, self.region, shape, dtype)

    def words(self) -> "Array":
        """Return the same memory as flat uint32, rounded up to a whole 32-bit word."""
        if self.region.offset % 4:
            alignment = self.device.info.limits.min_storage_buffer_offset_alignment
            raise UnsupportedError(
                f"The view {self!r} starts inside a word. For kernels, views start at a multiple of "
                f"{alignment} bytes, the device's minStorageBufferOffsetAlignment."
            )
        count = -(-self.nbytes // 4)
        return Array(self.device, self.region.part(0, 4 * count), (count,), np.dtype(np.uint32))

    def texels(self, format: str) -> "Texels":
        """Return the array as the argument for a texel buffer of this format, such as "rgba8"."""
        return Texels(self, format_named(format))

    def __getitem__(self, key: Any) -> "Array":
        """Return a view, by integers and slices that leave it contiguous."""
        keys = key if isinstance(key, tuple) else (key,)
        basic = int | np.integer | slice | type(...) | None
        if not all(isinstance(part, basic) and not isinstance(part, bool) for part in keys):
            raise SliceError("An array on a device takes only integers and slices as indices.")
        whole = self._index_proxy()
        try:
            part = whole[keys if ... in keys else (*keys, ...)]
        except (IndexError, TypeError, ValueError) as error:
            raise SliceError(f"Cannot index {self!r}: {error}.") from None
        if not part.flags.c_contiguous:
            raise SliceError(f"That slice of {self!r} is not contiguous, so it cannot be a view.")
        first = part.ctypes.data - whole.ctypes.data if part.size else 0
        region = self.region.part(first * self.dtype.itemsize, part.size * self.dtype.itemsize)
        return Array(self.device, region, part.shape, self.dtype)

    def __setitem__(self, key: Any, data: ArrayLike) -> None:
        """Write `data` to a contiguous slice, or fill the slice with a single value."""
        if np.ndim(data := dlpack.readable(data)):
            self[key].write(data)
        else:
            self[key].fill(data)

    def _index_proxy(self) -> NDArray[np.uint8]:
        """Return a NumPy array of this shape with no storage, to borrow NumPy's index arithmetic.

        Its items are one byte each, so an address difference counts items. It must never be read.
        """
        strides = [prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]
        return np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), self.shape, strides, writeable=False)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        if copy or not self.region.on_host:
            return super().__dlpack__(copy=copy, **options)
        with self.map() as view:
            return dlpack.export(view, **options)

    @contextmanager
    def map(self, timeout: float | None = None) -> Iterator[NDArray[Any]]:
        """Wait for queued work that uses this host-visible array, then yield its memory as a NumPy view."""
        queue = self.device.engine.queue
        queue.context.lease()
        if not self.region.on_host:
            raise ArgumentError('Only host-visible memory can be mapped. Make the array with memory="host".')
        queue.wait(queue.latest_conflict(Footprint(writes=[self.region.span])), deadline_after(timeout))
        yield np.asarray(_Mapping(self)).view(self.dtype).reshape(self.shape)


class Texels(NamedTuple):
    """An array, and the format in which a texel buffer reads it. `Array.texels` makes one."""

    array: Array
    format: Format


def own_array(device: "Device", array: object, role: str) -> Array:
    """Return `array` after checking that it is an Array on `device`. `role` names it in the error."""
    if not isinstance(array, Array):
        hint = " Upload it with dev.array()." if isinstance(array, np.ndarray) else ""
        raise ArgumentError(f"{role} must be an array on the device, not {type(array).__name__}.{hint}")
    if array.device is not device:
        raise ArgumentError(f"{role} is an array on another device.")
    return array
