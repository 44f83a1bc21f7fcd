"""Turns commands into command buffers, with a barrier at each hazard and nowhere else.

Recording a command from Python takes longer than a tiny dispatch runs. But programs loop, so a chunk of
commands that comes a second time is recorded into a reusable buffer, and from then on is only submitted.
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
from vkiln.runtime.driver.scalar_table import ROWS, ScalarTable

CHUNK_LENGTH = 32  # batches are cut into chunks, which repeat even where whole batches do not
_MAX_RECORDINGS, _MAX_SEEN = 512, 2048
_MIN_SUBSTITUTED = 8  # fewer calls are recorded sooner than the table of scalars is updated
_BUFFER_ARRAY = ffi.typeof("VkCommandBuffer[]")
_is_replay, _serial, _series, _writes_host = map(attrgetter, ("is_replay", "serial", "series", "writes_host"))


@dataclass(frozen=True, eq=False)
class Recording:
    """A reusable command buffer, with what is needed to place barriers before and after it."""

    without_barrier: Handle  # an array of the one buffer
    after_barrier: Handle  # the same, after a buffer that holds only a barrier
    barriers: int
    head: Footprint  # the accesses before its first barrier
    tail: Footprint  # the accesses after its last barrier


class Recorder:
    """Records command buffers, and caches those that repeat. Its callers hold the lock."""

    def __init__(self, context: Context, scalars: ScalarTable) -> None:
        self._context, self._scalars = context, scalars
        self.buffers = CommandBuffers(context)
        self.barriers = 0  # the total so far
        # The keys are the commands' serial numbers, so the cache keeps no memory alive. That is safe: a
        # lookup can match only while the caller holds those commands, and with them all that they use.
        self._recordings: dict[tuple[int, ...], Recording] = {}
        self._seen: set[int] = set()  # hashes of the chunks that have come before
        out = self.buffers.begin(REUSABLE)
        out.barrier()
        self._barrier_buffer = out.end(writes_host=False)

    def record_replay(self, commands: list[Command]) -> Replay:
        """Record a graph's commands."""
        replay = Replay(commands, recording := self._record(commands))
        self._context.on_release(replay, partial(self.buffers.spare.append, recording.without_barrier[0]))
        return replay

    def encode(self, commands: Sequence[Command], hazards: Hazards, borrowed: list[Handle]) -> Handle:
        """Return the array of command buffers for one submission.

        Buffers that can be recycled once this submission has finished are appended to `borrowed`.
        """
        if len(commands) <= CHUNK_LENGTH and (
            recording := self._recordings.get(tuple(map(_serial, commands)))
        ):
            return self._replay(recording, hazards)
        parts: list[Recording | list[Command]] = []
        if len([*filter(_series, commands)]) < _MIN_SUBSTITUTED:
            parts = self._parts(commands, borrowed)
        else:
            for start in range(0, len(commands), ROWS):
                update, stretch = self._scalars.substitute(commands[start : start + ROWS])
                # Each length of batch ends in a chunk of its own. Cut short, those are soon all recorded.
                cut = len(stretch) - len(stretch) % _MIN_SUBSTITUTED
                parts += [update, *self._parts(stretch[:cut], borrowed)]
                parts += self._parts(stretch[cut:], borrowed)
        buffers: list[Handle] = []
        for part in filter(None, parts):
            if isinstance(part, Recording):
                buffers.extend(self._replay(part, hazards))
            else:
                buffers.append(self._record_once(part, hazards))
                borrowed.append(buffers[-1])
        return ffi.new(_BUFFER_ARRAY, buffers)

    def _parts(self, commands: Sequence[Command], borrowed: list[Handle]) -> list[Recording | list[Command]]:
        """Split commands into recordings, and lists of the commands that have none."""
        parts: list[Recording | list[Command]] = []
        for is_replay, group in groupby(commands, _is_replay):
            stretch = list(group)
            if is_replay:
                parts += map(attrgetter("recording"), stretch)
                continue
            for start in range(0, len(stretch), CHUNK_LENGTH):
                chunk = stretch[start : start + CHUNK_LENGTH]
                if recording := self._recording_if_repeated(chunk, borrowed):
                    parts.append(recording)
                elif parts and isinstance(parts[-1], list):
                    parts[-1] += chunk
                else:
                    parts.append(chunk)
        return parts

    def _recording_if_repeated(self, chunk: list[Command], borrowed: list[Handle]) -> Recording | None:
        """Return the chunk's cached recording. The first time that a chunk is seen, return None."""
        key = tuple(map(_serial, chunk))
        if key not in self._recordings:
            if hash(key) not in self._seen:
                if len(self._seen) == _MAX_SEEN:
                    self._seen.clear()
                self._seen.add(hash(key))
                return None
            if len(self._recordings) == _MAX_RECORDINGS:
                # The oldest may be in flight, so it is recycled only after this submission has finished.
                borrowed.append(self._recordings.pop(next(iter(self._recordings))).without_barrier[0])
            self._recordings[key] = self._record(chunk)
        return self._recordings[key]

    def _replay(self, recording: Recording, hazards: Hazards) -> Handle:
        """Return a recording's buffers, with a barrier in front if it conflicts with earlier commands."""
        needs_barrier = hazards.track(recording.head)
        if recording.barriers:
            hazards.pending = recording.tail
        self.barriers += needs_barrier + recording.barriers
        return recording.after_barrier if needs_barrier else recording.without_barrier

    def _record(self, commands: list[Command]) -> Recording:
        """Record for any number of submissions, whatever will come before them."""
        out, hazards = self.buffers.begin(REUSABLE), Hazards()
        head, barriers = None, 0
        for command in commands:
            before = hazards.pending
            if hazards.track(command.footprint):
                out.barrier()
                head, barriers = head or before, barriers + 1
            command.record(out)
        buffer = out.end(any(map(_writes_host, commands)))
        without_barrier, after_barrier = (
            ffi.new(_BUFFER_ARRAY, [buffer]),
            ffi.new(_BUFFER_ARRAY, [self._barrier_buffer, buffer]),
        )
        return Recording(without_barrier, after_barrier, barriers, head or hazards.pending, hazards.pending)

    def _record_once(self, commands: list[Command], hazards: Hazards) -> Handle:
        out = self.buffers.begin(ONCE)
        barrier = out.barrier
        for command in commands:
            footprint = command.footprint
            # The same call again is by far the commonest case, so it skips the call to `track`.
            if footprint.written if footprint is hazards.pending else hazards.track(footprint):
                barrier()
                self.barriers += 1
            command.record(out)
        return out.end(any(map(_writes_host, commands)))
