"""Base classes for operators that map one array to another."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from vkiln.kernels.launch import LibrarySource, open_library
from vkiln.kernels.tensors import Shape, check_array, check_size, same_elements
from vkiln.runtime.array import Array
from vkiln.runtime.device import Device
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.work import Work


class BaseOperation(ABC):
    """Allocates and checks an operator's output. A subclass supplies its shape and type."""

    def __init__(self, dev: Device, library: LibrarySource) -> None:
        self.device = dev
        self.library = open_library(library)

    def empty_output(self, x: Array) -> Array:
        """A new array that can take the result for `x`."""
        shape, dtype = self._output_of(check_array(x, "x"))
        check_size(shape, "The output")
        return self.device.empty(shape, dtype)

    @abstractmethod
    def _output_of(self, x: Array) -> tuple[Shape, np.dtype[Any]]:
        """Check `x`, and return the shape and type of its result."""

    def _checked_output(self, x: Array, out: Array | None, in_place: bool = False) -> Array:
        shape, dtype = self._output_of(check_array(x, "x"))
        if out is None:
            raise ArgumentError("bind needs out=, the array that gets the result. empty_output(x) makes one.")
        if (check_array(out, "out").shape, out.dtype) != (shape, dtype):
            raise ArgumentError(
                f"out is {out.dtype} of shape {out.shape}, but the result is {dtype} of shape {shape}."
            )
        if x.overlaps(out) and not (in_place and same_elements(x, out)):
            raise ArgumentError("out overlaps x, so results would overwrite it before it is read.")
        return out


class Operation(BaseOperation):
    """An operator whose only argument is its input: it has no post-ops."""

    def __call__(self, x: Array, out: Array | None = None) -> Array:
        """Run on `x` and wait. Return `out`, or a new array if none is given."""
        out = self.empty_output(x) if out is None else out
        self.device.run(self.bind(x, out))
        return out

    def bind(self, x: Array, out: Array | None = None) -> Work:
        """Return the work that writes the result to `out`, for `dev.run`, a stream or a graph."""
        return self._bind(x, self._checked_output(x, out))

    @abstractmethod
    def _bind(self, x: Array, out: Array) -> Work:
        """As `bind`, with `x` and `out` already checked."""
