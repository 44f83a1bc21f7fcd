"""Calls: a kernel with its arguments, checked once and run any number of times."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from vkiln.runtime.driver.commands import Dispatch
from vkiln.runtime.driver.descriptors import Bindings
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.pipeline import Pipeline
from vkiln.runtime.errors import ArgumentError, suggest
from vkiln.runtime.reflection import Buffer
from vkiln.runtime.scalars import pack_field
from vkiln.runtime.work import Work

if TYPE_CHECKING:
    from vkiln.runtime.kernel import Kernel


class Call(Work):
    commands: tuple[Dispatch]

    def __init__(
        self,
        kernel: "Kernel",
        pipeline: Pipeline,
        regions: Mapping[str, list[Region]],
        scalars: dict[str, Any],
        groups: tuple[int, ...],
        local_size: tuple[int, ...],
    ) -> None:
        self.kernel, self.device, self.shaders = kernel, kernel.device, (kernel.shader,)
        self.groups, self.local_size = groups, local_size
        self._pipeline, self._regions, self._scalars = pipeline, regions, scalars
        push = bytearray(pipeline.source.push_bytes)
        size = [count * length for count, length in zip(groups, local_size, strict=True)]
        launch = {"groups": groups, "local_size": local_size, "global_size": size}
        for field in kernel.entry.launch_fields:
            pack_field(push, field, launch.get(field.name, (0, 0, 0)), field.name)
        self.commands = (Dispatch(pipeline, self._bindings(scalars), self._pushed(push, scalars), groups),)

    def __repr__(self) -> str:
        return f"<Call of {self.kernel.label} on {self.groups} groups>"

    def set(self, scalars: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """Change scalars for the runs to come. Work already queued, or in a graph, keeps the old values."""
        changes = {**scalars, **more} if scalars else more
        kernel, (last,) = self.kernel, self.commands
        bindings, merged = last.bindings, self._scalars | changes
        if not changes.keys() <= kernel.pushed.keys():
            if unknown := [name for name in changes if name not in self._scalars]:
                is_other = unknown[0] in kernel.arguments
                hint = " To change it, bind again." if is_other else suggest(str(unknown[0]), self._scalars)
                raise ArgumentError(f"{kernel.label} has no scalar {unknown[0]!r}.{hint}")
            bindings = self._bindings(merged)
        push = self._pushed(bytearray(last.push), changes)
        self.commands, self._scalars = (Dispatch(self._pipeline, bindings, push, self.groups),), merged
        return self

    def _pushed(self, push: bytearray, scalars: Mapping[str, Any]) -> bytes:
        for name, value in scalars.items():
            if field := self.kernel.pushed.get(name):
                pack_field(push, field, value, f"{self.kernel.label}: {name}")
        return bytes(push)

    def _bindings(self, scalars: Mapping[str, Any]) -> Bindings:
        regions, written = [], []
        for buffer in self.kernel.entry.buffers:
            bound = self._regions[buffer.names[0]] if buffer.names else [self._filled(buffer, scalars)]
            regions += bound
            written += bound if buffer.written else []
        return Bindings(self._pipeline.layout, regions, written)

    def _filled(self, buffer: Buffer, scalars: Mapping[str, Any]) -> Region:
        """Make a buffer into which clspv moved constants or scalars. Each change gets a new one."""
        size = max([buffer.min_size, *(field.offset + field.size for field in buffer.fields)])
        data = bytearray.fromhex(buffer.data).ljust(size, b"\0")
        for field in buffer.fields:
            pack_field(data, field, scalars[field.name], f"{self.kernel.label}: {field.name}")
        engine = self.kernel.device.engine
        _lease = engine.context.lease()
        region = engine.allocate(len(data), "host")
        region.host[:] = memoryview(data)
        return region
