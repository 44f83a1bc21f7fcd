"""Graphs: work that is recorded once and replayed."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from vkiln.runtime.driver.commands import flatten
from vkiln.runtime.work import Steps, Work, commands_for

if TYPE_CHECKING:
    from vkiln.runtime.device import Device


class Graph(Work):
    """Work recorded once into a command buffer, and replayed whenever it is run. `Device.graph` makes one.

    The calls' scalars are fixed when the graph is made. Their arrays are kept by reference, so the contents
    may change between runs. `length` counts the commands, and `barriers` the barriers between them.

    Args:
        device: The device on which the work was bound.
        work: One piece of work, or several in order. Other graphs among them are recorded again inline.
    """

    def __init__(self, device: "Device", work: Work | Iterable[Work]) -> None:
        steps = work if isinstance(work, Work) else Steps(work)
        flat = flatten(commands_for(device, steps))
        with device.engine.context.lock:
            device.engine.context.lease()
            replay = device.engine.queue.recorder.record_replay(flat)
        self.device, self.shaders, self.commands = device, steps.shaders, (replay,)
        self.tuned = steps.tuned
        self.length = len(flat)
        self.barriers = replay.recording.barriers

    def __repr__(self) -> str:
        return f"<Graph of {self.length} commands and {self.barriers} barriers>"
