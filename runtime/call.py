"""Calls: a kernel with its arguments, checked once and run any number of times."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from vkiln.runtime.addresses import Addresses
from vkiln.runtime.arguments import Signature
from vkiln.runtime.array import Array, own_array
from vkiln.runtime.driver.commands import Dispatch
from vkiln.runtime.driver.descriptors import Bindings, Resource
from vkiln.runtime.driver.memory import PADDING, Region
from vkiln.runtime.driver.pipeline import Pipeline
from vkiln.runtime.errors import ArgumentError, suggest
from vkiln.runtime.reflection import Buffer
from vkiln.runtime.scalars import PACKING_ERRORS, PLAIN_TYPES, pack_field
from vkiln.runtime.work import Work

if TYPE_CHECKING:
    from vkiln.runtime.kernel import Kernel

_VECTOR_SIZES = (2, 4, 8, 16, 32)


class Call(Work):
    """A kernel bound to its arguments and launch size, which can be run any number of times.

    `Kernel.bind` makes one. `kernel` is that kernel, `groups` the number of workgroups along x, y and z, and
    `local_size` the size of each. `groups` is empty if the device reads them from an array.
    A call keeps its arrays alive.
    """

    commands: tuple[Dispatch, ...]  # just one
    _addresses: Addresses | None

    def __init__(
        self,
        kernel: "Kernel",
        pipeline: Pipeline,
        signature: Signature,
        regions: Mapping[str, list[Region]],
        images: list[tuple[Resource, bool]],
        scalars: Mapping[str, Any],
        groups: tuple[int, ...],
        local_size: tuple[int, ...],
        indirect: Region | None,
    ) -> None:
        self.kernel, self.device, self.shaders = kernel, kernel.device, (kernel.shader,)
        self.groups, self.local_size, self._indirect = groups, local_size, indirect
        self._pipeline, self._signature, self._regions, self._images = pipeline, signature, regions, images
        # Block 0 is the push constants. The rest are buffers into which clspv moved scalars or tables.
        blocks = [
            bytearray(pipeline.source.push_bytes),
            *map(_initial_contents, signature.implicit_buffers),
        ]
        if kernel.entry.launch_fields:
            size = [count * length for count, length in zip(groups, local_size, strict=False)]
            launch = {"groups": groups, "local_size": local_size, "global_size": size}
            for field in kernel.entry.launch_fields:
                pack_field(blocks[0], field, launch.get(field.name, (0, 0, 0)), field.name)
        self._on_done = kernel.log.schedule_report if kernel.log else None
        self.commands, self._implicit_buffers = (), blocks[1:]
        self._update(blocks, scalars, Addresses(self.device) if kernel.uses_addresses else None)

    def __repr__(self) -> str:
        return f"<Call of {self.kernel.label} on {self.groups or 'indirect'} groups>"

    def set(self, scalars: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """Change scalars by name, and return this call. Queued work and graphs keep the old values."""
        if scalars:
            more = {**scalars, **more}
        # Plain numbers in push constants take a shortcut. All else, mistakes too, goes the long way.
        dispatch, packers = self.commands[0], self.kernel.packers
        push = dispatch.push
        try:
            for name in more:
                value = more[name]
                if type(value) not in PLAIN_TYPES:
                    break
                start, end, pack = packers[name]
                push = push[:start] + pack(value) + push[end:]
            else:
                self.commands = (dispatch.with_push(push),)
                return self
        except (KeyError, *PACKING_ERRORS):
            pass
        self._update(self._copy_blocks(), more, self._addresses and self._addresses.copy())
        return self

    def keep(self, *arrays: Array) -> Self:
        """Keep alive the arrays whose addresses the kernel finds in memory, and return this call."""
        if self._addresses is None:
            raise ArgumentError(f"{self.kernel.label} uses no addresses, so it has nothing to keep.")
        addresses = self._addresses.copy()
        for array in arrays:
            region = own_array(self.kernel.device, array, "What a call keeps").region
            addresses.reached[str(region.span)] = region
        self._update(self._copy_blocks(), {}, addresses)
        return self

    def _copy_blocks(self) -> list[bytearray]:
        return [bytearray(self.commands[0].push), *map(bytearray, self._implicit_buffers)]

    def _update(
        self, blocks: list[bytearray], scalars: Mapping[str, Any], addresses: Addresses | None
    ) -> None:
        """Pack scalars into `blocks`, and make the dispatch. If this raises, the call is unchanged."""
        kernel, places = self.kernel, self._signature.scalars
        for name, value in scalars.items():
            if name not in places:
                hint = (
                    " To change it, bind again." if name in kernel.arguments else suggest(str(name), places)
                )
                raise ArgumentError(f"{kernel.label} has no scalar {name!r}.{hint}")
            block, field = places[name]
            pack_field(blocks[block], field, value, f"{kernel.label}: {name}", addresses)
        is_bound = self.commands and blocks[1:] == self._implicit_buffers
        bindings = self.commands[0].bindings if is_bound else self._bind(blocks[1:])
        push, reached = bytes(blocks[0]), None if addresses is None else [*addresses.reached.values()]
        dispatch = Dispatch(
            self._pipeline, bindings, push, self.groups, self._on_done, self._indirect, reached
        )
        self.commands, self._implicit_buffers, self._addresses = (dispatch,), blocks[1:], addresses

    def _bind(self, implicit_buffers: list[bytearray]) -> Bindings:
        """Write descriptor sets for the caller's arrays, and for new buffers that hold these contents."""
        engine, blocks = self.kernel.device.engine, iter(implicit_buffers)
        uses: list[tuple[Resource, bool]] = []
        for buffer in self._signature.buffers:
            bound = self._regions[buffer.names[0]] if buffer.names else [engine.constant(bytes(next(blocks)))]
            for region in bound:
                is_cut = region.size % (buffer.stride or 1) and buffer.stride in _VECTOR_SIZES
                uses.append((self._with_whole_vector(buffer, region) if is_cut else region, buffer.written))
        return Bindings(self._pipeline.layout, uses + self._images)

    def _with_whole_vector(self, buffer: Buffer, region: Region) -> Region:
        """Return what to bind for an array that ends in the middle of a vector.

        NVIDIA's bounds check fails such a vector as a whole. Reading on to its end is harmless, but a write
        may only go on into padding.
        """
        source = self._pipeline.source
        if not source.robust or source.reads_length(buffer.set, buffer.binding):
            return region
        if region.is_last or not buffer.written:
            return region.rounded_up(buffer.stride)
        if len(buffer.layouts) > 1:  # another block on this binding can reach the last values one by one
            return region
        raise ArgumentError(
            f"{self.kernel.label}: {buffer.names[0]} is written in elements of {buffer.stride} bytes, but "
            f"is a view of {region.size}. Its last element would be lost, or would overwrite what follows. "
            "Make the view a whole number of elements, or copy it."
        )


def _initial_contents(buffer: Buffer) -> bytearray:
    size = max([buffer.min_size, *(field.offset + field.size for field in buffer.fields)])
    # Padded like every array, so that a load of a whole word or vector stays inside the buffer.
    return bytearray.fromhex(buffer.data).ljust(size + -size % PADDING, b"\0")
