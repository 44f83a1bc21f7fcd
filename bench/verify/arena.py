"""All of a case's arrays in one buffer, with a guard band before and after each."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.case import Arrays

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

GUARD = 1024
ALIGNMENT = 256  # The most that Vulkan lets a device ask of a binding's offset.


class Arena:
    def __init__(self, dev: "Device", like: Arrays) -> None:
        self._like = like
        self._spans: dict[str, slice] = {}
        start = GUARD
        for name, array in like.items():
            self._spans[name] = slice(start, start + array.nbytes)
            start += -(-(array.nbytes + GUARD) // ALIGNMENT) * ALIGNMENT
        self._buffer = dev.empty(start, np.uint8)
        self._written = np.empty(start, np.uint8)
        self.arrays = {
            name: self._buffer[self._spans[name]].view(array.dtype).reshape(array.shape)
            for name, array in like.items()
        }

    def fill(self, inputs: Arrays, poison: int) -> None:
        """Write the inputs, and the byte `poison` everywhere else."""
        self._written.fill(poison)
        for name, array in inputs.items():
            self._written[self._spans[name]] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        self._buffer.write(self._written)

    def read(self, outputs: list[str]) -> tuple[dict[str, NDArray[Any]], list[str]]:
        """Return the outputs, and a sentence for each other place that changed."""
        memory = np.asarray(self._buffer)
        changed = memory != self._written
        arrays = {}
        for name in outputs:
            changed[self._spans[name]] = False
            arrays[name] = (
                memory[self._spans[name]].view(self._like[name].dtype).reshape(self._like[name].shape)
            )
        return arrays, list(self._trespasses(changed))

    def _trespasses(self, changed: NDArray[np.bool_]) -> Iterator[str]:
        for name, span in self._spans.items():
            after = span.stop + GUARD // 2
            if changed[span].any():
                yield f"It changed its input {name}."
            if changed[span.stop : after].any():
                yield f"It wrote past the end of {name}."
            changed[span.start : after] = False
        if changed.any():
            yield "It wrote outside its arrays."
