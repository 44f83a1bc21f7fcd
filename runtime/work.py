"""Work: whatever `Device.run`, `Stream.run` and `Device.graph` take."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Shader

if TYPE_CHECKING:
    from vkiln.runtime.device import Device
    from vkiln.runtime.driver.commands import Command


class Work:
    """A call, a copy, a fill, a graph, or several steps of these."""

    device: "Device | None"
    commands: "tuple[Command, ...]"  # as they would run now, with the present scalars
    shaders: tuple[Shader, ...] = ()  # each one once


class Steps(Work):
    """Work done in order. Unlike a graph it records nothing, so its calls' scalars can still change."""

    def __init__(self, steps: Iterable[Work]) -> None:
        if not isinstance(steps, Iterable):
            raise ArgumentError(f"Expected a list of calls or other work, not {type(steps).__name__}.")
        self.steps = tuple(map(as_work, steps))
        devices = {step.device for step in self.steps} - {None}
        if len(devices) > 1:
            raise ArgumentError("The steps belong to different devices.")
        self.device = next(iter(devices), None)
        self.shaders = tuple(dict.fromkeys(shader for step in self.steps for shader in step.shaders))

    @property
    def commands(self) -> "tuple[Command, ...]":  # type: ignore[override]
        return tuple([command for step in self.steps for command in step.commands])


def as_work(work: object) -> Work:
    if isinstance(work, Work):
        return work
    if isinstance(work, list | tuple):
        return Steps(work)
    hint = " Call its bind() first." if hasattr(work, "bind") else ""
    raise ArgumentError(f"Expected a call, graph or other work, not {type(work).__name__}.{hint}")


def commands_for(device: "Device", work: Work) -> "tuple[Command, ...]":
    """Capture what `work` would do now, if it is for this device."""
    if not isinstance(work, Work):
        work = as_work(work)
    if work.device is not device and work.device is not None:
        raise ArgumentError("The work was bound on another device.")
    return work.commands
