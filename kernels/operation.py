"""What the small kernels' host classes share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from vkiln.kernels.launch import LibrarySource, open_library
from vkiln.kernels.tensors import Shape, check_size
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.work import Work


class Operation(ABC):
    """Maps one array to another."""

    def __init__(self, dev: Device, library: LibrarySource) -> None:
        self.device = dev
        self.library = open_library(library)

    def __call__(self, x: Array, out: Array | None = None) -> Array:
        """Run, wait, and return the output."""
        out = self.empty_output(x) if out is None else out
        self.device.run(self.bind(x, out))
        return out

    def bind(self, x: Array, out: Array | None = None) -> Work:
        """The work that writes `out`, for `dev.run`, a stream or a graph."""
        shape, dtype = self._output_of(_checked(x, "x"))
        if out is None:
            raise ArgumentError("bind needs out=, the array that gets the result. empty_output(x) makes one.")
        if (_checked(out, "out").shape, out.dtype) != (shape, dtype):
            raise ArgumentError(
                f"out is {out.dtype} of shape {out.shape}, but the result is {dtype} of shape {shape}."
            )
        if x.overlaps(out):
            raise ArgumentError("out overlaps x, so results would overwrite it before it is read.")
        return self._bind(x, out)

    def empty_output(self, x: Array) -> Array:
        """A new array that can take the result for `x`."""
        return self.device.empty(*self._output_of(_checked(x, "x")))

    @abstractmethod
    def _output_of(self, x: Array) -> tuple[Shape, np.dtype[Any]]: ...

    @abstractmethod
    def _bind(self, x: Array, out: Array) -> Work: ...


def _checked(array: object, what: str) -> Array:
    if not isinstance(array, Array):
        raise ArgumentError(f"{what} must be a device array, not {type(array).__name__}: use dev.array(...).")
    check_size(array.shape, what)
    return array
