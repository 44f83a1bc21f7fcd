"""The device's one VkQueue: batches commands, submits them, and retires them when they have finished.

A stream with `depth` submissions in flight holds further commands back, to submit them as one batch. Only one
stream at a time holds commands back, and no other work overtakes them. So commands are submitted in the order
in which they were given, and held commands always get the next submission id (see timeline.py).

Retiring a submission calls its commands' `on_done`, and releases the buffers and memory that it used.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from math import inf
from operator import attrgetter
from time import perf_counter

from vkiln.runtime.driver.api import NULL, Handle, ffi, vk
from vkiln.runtime.driver.commands import Command
from vkiln.runtime.driver.context import Context
from vkiln.runtime.driver.hazards import EVERYTHING, NOTHING, Footprint, Hazards
from vkiln.runtime.driver.recorder import Recorder
from vkiln.runtime.driver.timeline import Timeline

# How often a stream with no free slot checks for one. If it checked at every call, tiny dispatches would
# finish in time to be submitted one by one, and a submission costs the host as much as several calls.
_POLL_INTERVAL_SECONDS = 200e-6
# Once that many calls have gathered, more are likely to follow at once. The next would go alone into the
# other free slot, so the stream holds calls back instead, for twice as long.
_BURST_LENGTH = 16
_on_done = attrgetter("on_done")


class StreamState:
    """What the queue knows about one stream. It has a free slot while fewer than `depth` are in flight."""

    __slots__ = ("batch", "blocking_id", "in_burst", "last", "next_poll", "recent_ids", "submissions")

    def __init__(self, depth: int, batch: int) -> None:
        self.batch = batch
        self.recent_ids: deque[int] = deque(maxlen=depth)  # of its last `depth` submissions
        self.blocking_id = 0  # the submission that must finish before this stream makes another
        self.last = 0  # the submission id of its newest work, held or submitted
        self.next_poll, self.in_burst = 0.0, False
        self.submissions = 0


class Queue:
    """Keeps all of a device's work in one order. Any thread may use it."""

    def __init__(self, context: Context, recorder: Recorder) -> None:
        self.context, self._lock = context, context.lock
        self.timeline, self.recorder, self._hazards = Timeline(context), recorder, Hazards()
        self._handle = vk.vkGetDeviceQueue(context.handle, context.physical.queue_family, 0)
        self._signal = vk.VkTimelineSemaphoreSubmitInfo(pSignalSemaphoreValues=[0])
        self._info = vk.VkSubmitInfo(pNext=self._signal, pSignalSemaphores=[self.timeline.semaphore])
        self._info_pointer, self._submit_id = ffi.addressof(self._info), self._signal.pSignalSemaphoreValues
        self._buffers: Handle = NULL  # what `_info` points at
        self._held: list[Command] = []
        self._held_by = StreamState(1, 1)
        self._in_flight: deque[tuple[int, Sequence[Command], list[Handle]]] = deque()
        self.after_wait: dict[
            Callable[[float], None], None
        ] = {}  # an ordered set of callbacks; they may raise
        self._in_after_wait = False
        self.retired = 0  # the id of the last submission that was retired

    def run(self, commands: Sequence[Command], deadline: float = inf) -> None:
        """Submit commands, after any that are held back, and wait for them."""
        with self._lock:
            submit_id = self.timeline.submitted + 1
            if self._held:
                self._held += commands
            else:
                self._submit(commands)
                self._retire()
        # Anything done after the wait adds to the call's latency. So unless a callback is due, retiring
        # is left to the next call, which does it while the device is busy.
        if self._held or any(map(_on_done, commands)):
            self.wait(submit_id, deadline)
        else:
            self.timeline.wait(submit_id, deadline)

    def enqueue(self, commands: Sequence[Command], stream: StreamState) -> None:
        """Queue a stream's commands. They are submitted now if it has a free slot or its batch is full."""
        while True:
            with self._lock:
                held = self._held
                if not held:
                    self._held_by, stream.last = stream, self.timeline.submitted + bool(commands)
                if self._held_by is stream:
                    self.context.lease()
                    held += commands
                    if len(held) >= stream.batch:
                        break
                    is_free = not stream.in_burst and stream.blocking_id <= self.timeline.completed
                    if is_free or perf_counter() >= stream.next_poll:
                        is_submitted = not self._try_submit()
                        stream.in_burst = is_submitted and len(held) - len(commands) >= _BURST_LENGTH
                        stream.next_poll += stream.in_burst * _POLL_INTERVAL_SECONDS
                    return
            self.flush()
        self.flush()

    def divert(self, receiver: Callable[[Sequence[Command]], object]) -> None:
        """From now on submit nothing, and give all commands to `receiver`. So no wait has to wait."""
        self.run = self.enqueue = lambda commands, *_: receiver(commands)  # type: ignore[method-assign,assignment]

    def flush(self, deadline: float = inf) -> None:
        """Submit what is held back, waiting for a slot if need be."""
        with self._lock:
            submit_id, blocking_id = self.timeline.submitted + 1, self._try_submit()
        while blocking_id:
            self.timeline.wait(blocking_id, deadline)
            with self._lock:
                blocking_id = self._try_submit() if self.timeline.submitted < submit_id else 0

    def wait(self, submit_id: int, deadline: float = inf) -> None:
        """Wait for a submission and retire it. Held commands go in first, to keep the device busy."""
        if self._held:
            self.flush(deadline)
        self.timeline.wait(submit_id, deadline)
        with self._lock:
            self._retire()
            if self.after_wait and not self._in_after_wait:
                self._run_after_wait(deadline)

    def _run_after_wait(self, deadline: float) -> None:
        """Run the callbacks, which remove themselves. They may wait too, and that must not run them again."""
        self._in_after_wait = True
        try:
            while self.after_wait:
                next(iter(self.after_wait))(deadline)
        finally:
            self._in_after_wait = False

    def retire_finished(self) -> None:
        """Retire the submissions that are already known to have finished, without waiting."""
        with self._lock:
            self._retire()

    def is_done(self, submit_id: int) -> bool:
        """Return whether a submission has finished, after submitting held commands if a slot is free."""
        with self._lock:
            self._try_submit()
            return self.timeline.poll() >= submit_id

    def latest(self) -> int:
        """Return the submission id of the newest work, held or submitted."""
        with self._lock:
            return self.timeline.submitted + bool(self._held)

    def latest_conflict(self, footprint: Footprint) -> int:
        """Return the submission that the host must wait for before it makes these accesses, or 0."""

        def conflicts(commands: Iterable[Command]) -> bool:
            return any(command.footprint.conflicts(footprint) for command in commands)

        with self._lock:
            if conflicts(self._held):
                return self.timeline.submitted + 1
            return next(
                (submit_id for submit_id, commands, _ in reversed(self._in_flight) if conflicts(commands)), 0
            )

    def _try_submit(self) -> int:
        """Submit any held commands and return 0. If there is no free slot, return the id to wait for."""
        self.context.lease()
        stream, timeline = self._held_by, self.timeline
        if not self._held:
            return 0
        blocked = stream.blocking_id > timeline.completed and stream.blocking_id > timeline.poll()
        if not blocked:
            self._submit(self._held, stream)
            self._retire()
        stream.next_poll, stream.in_burst = perf_counter() + _POLL_INTERVAL_SECONDS, False
        return stream.blocking_id if blocked else 0

    def _submit(self, commands: Sequence[Command], stream: StreamState | None = None) -> None:
        context, timeline, info = self.context, self.timeline, self._info
        context.lease()
        submit_id = timeline.submitted + 1
        if timeline.completed == timeline.submitted:  # the host saw all work finish: no barrier is needed
            self._hazards.pending = NOTHING
        try:
            borrowed: list[Handle] = []
            buffers = self.recorder.encode(commands, self._hazards, borrowed)
            if buffers is not self._buffers:
                self._buffers, info.commandBufferCount, info.pCommandBuffers = buffers, len(buffers), buffers
            self._submit_id[0] = submit_id
            submit = context.functions.vkQueueSubmit
            self._in_flight.append((submit_id, commands, borrowed))
            # CPython checks for Ctrl-C only at calls and loops, so it cannot come between the next line
            # and the submission.
            timeline.submitted, self._held = submit_id, []
            result = submit(self._handle, 1, self._info_pointer, NULL)
            if result:  # nothing was submitted, so held work stays held
                timeline.submitted, self._held = submit_id - 1, list(commands) if stream else []
                context.check(result, "submitting work")
        except BaseException:
            self._hazards.pending = EVERYTHING  # barriers that were tracked may not have been submitted
            if timeline.submitted < submit_id and self._in_flight and self._in_flight[-1][0] == submit_id:
                self._in_flight.pop()
            raise
        if stream:
            stream.recent_ids.append(submit_id)
            stream.submissions += 1
            stream.blocking_id = (
                stream.recent_ids[0] if len(stream.recent_ids) == stream.recent_ids.maxlen else 0
            )

    def _retire(self) -> None:
        """Call `on_done` for finished commands, and release what they kept alive. Needs the lock."""
        self.context.lease()
        in_flight, completed = self._in_flight, self.timeline.completed
        while in_flight and in_flight[0][0] <= completed:
            for on_done in filter(None, map(_on_done, in_flight[0][1])):
                on_done()
            self.recorder.buffers.spare += in_flight.popleft()[2]
        self.retired = completed
        self.context.collect()
