"""All of a case's arrays in one buffer, with a guard band before and after each. Its images lie beside it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.core.case import Arrays
from vkiln.runtime.driver.commands import Command, Dispatch, flatten
from vkiln.runtime.driver.descriptors import Bindings
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.image import Image
from vkiln.runtime.transfers import Transfer
from vkiln.runtime.work import Work

if TYPE_CHECKING:
    from vkiln.runtime.device import Device

GUARD = 1024
ALIGNMENT = 256  # The most that Vulkan lets a device ask of a binding's offset.


class Arena:
    def __init__(self, dev: "Device", like: Arrays, images: Mapping[str, Image]) -> None:
        self._like, self._images = like, images
        self._texels: dict[str, NDArray[Any]] = {}  # what each image was last filled with
        like = {name: array for name, array in like.items() if name not in images}
        self._spans: dict[str, slice] = {}
        start = GUARD
        for name, array in like.items():
            self._spans[name] = slice(start, start + array.nbytes)
            start += -(-(array.nbytes + GUARD) // ALIGNMENT) * ALIGNMENT
        self._buffer = dev.empty(start, np.uint8)
        self._written = np.empty(start, np.uint8)
        self.arrays: dict[str, Any] = {
            name: self._buffer[self._spans[name]].view(array.dtype).reshape(array.shape)
            for name, array in like.items()
        }
        self.arrays |= images

    def fill(self, inputs: Arrays, poison: int) -> None:
        """Write the inputs, and the byte `poison` in the outputs and around everything."""
        self._written.fill(poison)
        # Each guard band gets its own pattern, so that a copy from one into another shows. In types of two
        # bytes or more only every other byte changes, so that a float poisoned with 0xFF is still NaN.
        for number, (name, span) in enumerate(self._spans.items()):
            self._written[span.stop : span.stop + GUARD : min(2, self._like[name].itemsize)] -= (
                1 + number % 64
            )
        for name in inputs.keys() & self._spans:
            self._written[self._spans[name]] = np.ascontiguousarray(inputs[name]).reshape(-1).view(np.uint8)
        self._buffer.write(self._written)
        for name, image in self._images.items():
            poisoned = np.full(image.nbytes, poison, np.uint8).view(image.dtype).reshape(image.shape)
            self._texels[name] = inputs.get(name, poisoned)
            image.write(self._texels[name])

    def with_longer_bindings(self, work: Work) -> Work:
        """The same work, with bindings that reach into the guard bands.

        Some drivers drop an access past the end of a binding. Without the longer
        bindings it would hide an overrun that corrupts memory on other devices.
        """
        return Transfer(self._buffer.device, map(self._lengthened, flatten(work.commands)))

    def _lengthened(self, command: Command) -> Command:
        if not isinstance(command, Dispatch):
            return command
        pipeline, limits = command.pipeline, self._buffer.device.info.limits
        bindings = [each for each in pipeline.source.bindings if each.used for _ in range(each.length)]
        uses = []
        for (region, _), each in zip(command.bindings.uses, bindings, strict=True):
            if (
                each.kind == "storage"
                and isinstance(region, Region)
                and region.overlaps(self._buffer.region)
                and not pipeline.source.reads_length(each.set, each.binding)
            ):
                region = region.part(0, min(region.size + GUARD // 2, limits.max_storage_buffer_range))
            uses.append((region, each.kind.startswith("storage")))
        return command.with_bindings(Bindings(pipeline.layout, uses))

    def read(self, outputs: list[str]) -> tuple[dict[str, NDArray[Any]], list[str]]:
        """Return the outputs, and a sentence for each other place that changed."""
        memory = np.asarray(self._buffer)
        changed = memory != self._written
        arrays = {name: np.asarray(image) for name, image in self._images.items()}
        faults = [
            f"It changed its input {name}."
            for name, texels in arrays.items()
            if name not in outputs and texels.tobytes() != self._texels[name].tobytes()
        ]
        for name in self._spans.keys() & outputs:
            changed[self._spans[name]] = False
            arrays[name] = (
                memory[self._spans[name]].view(self._like[name].dtype).reshape(self._like[name].shape)
            )
        return {name: arrays[name] for name in outputs}, [*faults, *self._stray_writes(changed)]

    def _stray_writes(self, changed: NDArray[np.bool_]) -> Iterator[str]:
        for name, span in self._spans.items():
            after = span.stop + GUARD // 2
            if changed[span].any():
                yield f"It changed its input {name}."
            if changed[span.stop : after].any():
                yield f"It wrote past the end of {name}."
            changed[span.start : after] = False
        if changed.any():
            yield "It wrote outside its arrays."
