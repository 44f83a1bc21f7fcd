"""Turns commands into command buffers, with a barrier at each hazard and nowhere else.

Recording a command from Python takes longer than a tiny dispatch runs. But programs loop, so a run of
commands that comes a second time is kept, and from then on is only submitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

from vkiln.runtime.driver.api import Handle, ffi
from vkiln.runtime.driver.commands import Command, Replay
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.encoder import ONCE, REUSABLE, CommandBuffers
from vkiln.runtime.driver.hazards import Footprint, Hazards

RUN_LENGTH = 32  # a batch is cut into runs of this length, which repeat even where whole batches do not
_RUNS_KEPT, _RUNS_REMEMBERED = 512, 2048
_BUFFER_ARRAY = ffi.typeof("VkCommandBuffer[]")
_is_replay, _serial, _writes_host = map(attrgetter, ("is_replay", "serial", "writes_host"))


@dataclass(frozen=True, eq=False)
class Recording:
    """A reusable command buffer, and what its neighbours need to know to order themselves around it."""

    alone: Handle  # an array of the one buffer
    after_barrier: Handle  # the same, after a buffer that holds only a barrier
    barriers: int
    head: Footprint  # touched before its first barrier
    tail: Footprint  # touched after its last


class Recorder:
    """Its callers hold the lock."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.buffers = CommandBuffers(context)
        self.barriers = 0  # how many were placed in all
        # By serial numbers, which keep nothing alive. Whoever asks for a run holds its commands, and so
        # all that its recording uses.
        self._kept: dict[tuple[int, ...], Recording] = {}
        self._seen: set[int] = set()
        out = self.buffers.begin(REUSABLE)
        out.barrier()
        self._lone_barrier = out.end(writes_host=False)

    def record_replay(self, commands: list[Command]) -> Replay:
        replay = Replay(commands, recording := self._record(commands))
        self._context.on_release(replay, partial(self.buffers.spare.append, recording.alone[0]))
        return replay

    def encode(self, commands: Sequence[Command], hazards: Hazards, borrowed: list[Handle]) -> Handle:
        """Return the buffers of one submission. Those put in `borrowed` are spare when it is done."""
        if len(commands) <= RUN_LENGTH and (recording := self._kept.get(tuple(map(_serial, commands)))):
            return self._replay(recording, hazards)
        buffers: list[Handle] = []
        for part in self._parts(commands, borrowed):
            if isinstance(part, Recording):
                buffers.extend(self._replay(part, hazards))
            else:
                buffers.append(self._record_once(part, hazards))
                borrowed.append(buffers[-1])
        return ffi.new(_BUFFER_ARRAY, buffers)

    def _parts(self, commands: Sequence[Command], borrowed: list[Handle]) -> list[Recording | list[Command]]:
        """Split commands into those that have a recording, and stretches of those that do not."""
        parts: list[Recording | list[Command]] = []
        for is_replay, group in groupby(commands, _is_replay):
            stretch = list(group)
            if is_replay:
                parts += map(attrgetter("recording"), stretch)
                continue
            for start in range(0, len(stretch), RUN_LENGTH):
                run = stretch[start : start + RUN_LENGTH]
                if recording := self._if_repeated(run, borrowed):
                    parts.append(recording)
                elif parts and isinstance(parts[-1], list):
                    parts[-1] += run
                else:
                    parts.append(run)
        return parts

    def _if_repeated(self, run: list[Command], borrowed: list[Handle]) -> Recording | None:
        key = tuple(map(_serial, run))
        if key not in self._kept:
            if hash(key) not in self._seen:
                if len(self._seen) == _RUNS_REMEMBERED:
                    self._seen.clear()
                self._seen.add(hash(key))
                return None
            if len(self._kept) == _RUNS_KEPT:  # the oldest may be in flight, but not after this submission
                borrowed.append(self._kept.pop(next(iter(self._kept))).alone[0])
            self._kept[key] = self._record(run)
        return self._kept[key]

    def _replay(self, recording: Recording, hazards: Hazards) -> Handle:
        needs_barrier = hazards.admit(recording.head)
        if recording.barriers:
            hazards.pending = recording.tail
        self.barriers += needs_barrier + recording.barriers
        return recording.after_barrier if needs_barrier else recording.alone

    def _record(self, commands: list[Command]) -> Recording:
        """Record for any number of submissions, whatever will come before them."""
        out, hazards = self.buffers.begin(REUSABLE), Hazards()
        head, barriers = None, 0
        for command in commands:
            before = hazards.pending
            if hazards.admit(command.footprint):
                out.barrier()
                head, barriers = head or before, barriers + 1
            command.record(out)
        buffer = out.end(any(map(_writes_host, commands)))
        alone, after_barrier = (
            ffi.new(_BUFFER_ARRAY, [buffer]),
            ffi.new(_BUFFER_ARRAY, [self._lone_barrier, buffer]),
        )
        return Recording(alone, after_barrier, barriers, head or hazards.pending, hazards.pending)

    def _record_once(self, commands: list[Command], hazards: Hazards) -> Handle:
        out = self.buffers.begin(ONCE)
        for command in commands:
            if hazards.admit(command.footprint):
                out.barrier()
                self.barriers += 1
            command.record(out)
        return out.end(any(map(_writes_host, commands)))
