"""Work: whatever `Device.run`, `Stream.run` and `Device.graph` take."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING

from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.library import Shader

if TYPE_CHECKING:
    from vkiln.runtime.device import Device
    from vkiln.runtime.driver.commands import Command


class Work:
    """Anything that a device can run: a call, a copy, a fill, a graph, or steps of these.

    Get one from `Kernel.bind`, `Device.bind_copy`, `Device.bind_fill` or `Device.graph`. `device` is the
    device that it was bound on (None for empty steps), and `shaders` lists the shaders that it runs.
    `tuned` has the impl and tile, by problem, of each operator in it that uses a stored winner.
    """

    device: "Device | None"
    commands: "tuple[Command, ...]"  # with the scalars that the calls have now
    shaders: tuple[Shader, ...] = ()  # without duplicates
    tuned: Mapping[str, str] = MappingProxyType({})


WorkLike = Work | Sequence[Work]  # a list is run as Steps


class Steps(Work):
    """Several pieces of work that run in order, as one.

    Unlike a graph it records nothing ahead of time, so `Call.set` on one of its calls still takes effect.

    Args:
        steps: The work, in order. All of it must be bound on one device.
    """

    def __init__(self, steps: Iterable[Work]) -> None:
        if not isinstance(steps, Iterable):
            raise ArgumentError(f"Expected a list of calls or other work, not {type(steps).__name__}.")
        self.steps = tuple(map(as_work, steps))
        devices = {step.device for step in self.steps} - {None}
        if len(devices) > 1:
            raise ArgumentError("The steps belong to different devices.")
        self.device = next(iter(devices), None)
        self.shaders = tuple(dict.fromkeys(shader for step in self.steps for shader in step.shaders))
        self.tuned = {problem: how for step in self.steps for problem, how in step.tuned.items()}

    @property
    def commands(self) -> "tuple[Command, ...]":  # type: ignore[override]
        """The commands of all the steps, with the scalars that their calls have now."""
        return tuple([command for step in self.steps for command in step.commands])


def as_work(work: object) -> Work:
    """Return `work` as Work, turning a list into Steps."""
    if isinstance(work, Work):
        return work
    if isinstance(work, list | tuple):
        return Steps(work)
    hint = " Call its bind() first." if hasattr(work, "bind") else ""
    raise ArgumentError(f"Expected a call, graph or other work, not {type(work).__name__}.{hint}")


def commands_for(device: "Device", work: WorkLike) -> "tuple[Command, ...]":
    """Return a snapshot of the commands of `work`, after checking that it belongs to `device`."""
    if not isinstance(work, Work):
        work = as_work(work)
    if work.device is not device and work.device is not None:
        raise ArgumentError("The work was bound on another device.")
    return work.commands
