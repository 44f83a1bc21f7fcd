"""The device's one order of work: what is held back for batching, and what is in flight.

Only one stream at a time holds work back, and nothing overtakes it. So the order of submission is the
order of the calls, and held work already knows its ticket: the next one.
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

# A submission costs the host as much as several calls. A stream whose slots were all taken a moment ago
# does not ask again, or it would keep pace with the device by submitting tiny calls one at a time.
_LOOK_AGAIN_SECONDS = 200e-6
_on_done = attrgetter("on_done")


class Lane:
    """One stream's share of the queue."""

    __slots__ = ("batch", "blocker", "last", "next_look", "submissions", "tickets")

    def __init__(self, depth: int, batch: int) -> None:
        self.batch = batch
        self.tickets: deque[int] = deque(maxlen=depth)
        self.blocker = 0  # the ticket that must be done before the next submission
        self.last = 0  # the ticket of its newest work
        self.next_look = 0.0
        self.submissions = 0


class Queue:
    def __init__(self, context: Context) -> None:
        self.context, self._lock = context, context.lock
        self.timeline, self.recorder, self._hazards = Timeline(context), Recorder(context), Hazards()
        self._handle = vk.vkGetDeviceQueue(context.handle, context.physical.queue_family, 0)
        self._signal = vk.VkTimelineSemaphoreSubmitInfo(pSignalSemaphoreValues=[0])
        self._info = vk.VkSubmitInfo(pNext=self._signal, pSignalSemaphores=[self.timeline.semaphore])
        self._info_pointer, self._ticket = ffi.addressof(self._info), self._signal.pSignalSemaphoreValues
        self._buffers: Handle = NULL  # what `_info` points at
        self._held: list[Command] = []
        self._holder = Lane(1, 1)
        self._in_flight: deque[tuple[int, Sequence[Command], list[Handle]]] = deque()
        self.reports: dict[Callable[[float], None], None] = {}  # for the next wait to call; they may raise
        self._reporting = False
        self.retired = 0  # the last ticket whose results have been handed over

    def run(self, commands: Sequence[Command], deadline: float = inf) -> None:
        """Submit and wait."""
        with self._lock:
            ticket = self.timeline.submitted + 1
            if self._held:
                self._held += commands
            else:
                self._submit(commands)
                self._retire()
        # Time after the device finishes counts in full, so tidying is left to the next call if it can be.
        if self._held or any(map(_on_done, commands)):
            self.wait(ticket, deadline)
        else:
            self.timeline.wait(ticket, deadline)

    def put(self, commands: Sequence[Command], lane: Lane) -> None:
        """Queue commands. They are submitted now if the lane has a free slot, or its batch is full."""
        while True:
            with self._lock:
                held = self._held
                if not held:
                    self._holder, lane.last = lane, self.timeline.submitted + bool(commands)
                if self._holder is lane:
                    self.context.lease()
                    held += commands
                    if len(held) >= lane.batch:
                        break
                    if lane.blocker <= self.timeline.completed or perf_counter() >= lane.next_look:
                        self._offer()
                    return
            self.flush()
        self.flush()

    def flush(self, deadline: float = inf) -> None:
        """Submit what is held back, waiting for a slot if need be."""
        with self._lock:
            ticket, blocker = self.timeline.submitted + 1, self._offer()
        while blocker:
            self.timeline.wait(blocker, deadline)
            with self._lock:
                blocker = self._offer() if self.timeline.submitted < ticket else 0

    def wait(self, ticket: int, deadline: float = inf) -> None:
        """Return when the work with this ticket is done. Held work goes in first, to keep the device busy."""
        if self._held:
            self.flush(deadline)
        self.timeline.wait(ticket, deadline)
        with self._lock:
            self._retire()
            if self.reports and not self._reporting:
                self._report(deadline)

    def _report(self, deadline: float) -> None:
        """A report submits and waits in its turn, which must not start another."""
        self._reporting = True
        try:
            while self.reports:
                next(iter(self.reports))(deadline)
        finally:
            self._reporting = False

    def tidy(self) -> None:
        """Let go of what is known to be finished, without waiting."""
        with self._lock:
            self._retire()

    def is_done(self, ticket: int) -> bool:
        with self._lock:
            self._offer()
            return self.timeline.poll() >= ticket

    def latest(self) -> int:
        """Return the ticket of the newest work."""
        with self._lock:
            return self.timeline.submitted + bool(self._held)

    def latest_conflict(self, footprint: Footprint) -> int:
        """Return the ticket that the host must wait for before it makes these accesses."""

        def conflicts(commands: Iterable[Command]) -> bool:
            return any(command.footprint.conflicts(footprint) for command in commands)

        with self._lock:
            if conflicts(self._held):
                return self.timeline.submitted + 1
            return next(
                (ticket for ticket, commands, _ in reversed(self._in_flight) if conflicts(commands)), 0
            )

    def _offer(self) -> int:
        """Submit the held work if its lane has a free slot. If not, return the ticket in the way."""
        self.context.lease()
        lane, timeline = self._holder, self.timeline
        if not self._held:
            return 0
        blocked = lane.blocker > timeline.completed and lane.blocker > timeline.poll()
        if not blocked:
            self._submit(self._held, lane)
            self._retire()
        lane.next_look = perf_counter() + _LOOK_AGAIN_SECONDS
        return lane.blocker if blocked else 0

    def _submit(self, commands: Sequence[Command], lane: Lane | None = None) -> None:
        context, timeline, info = self.context, self.timeline, self._info
        context.lease()
        ticket = timeline.submitted + 1
        if timeline.completed == timeline.submitted:  # a submission sees all that the host saw finish
            self._hazards.pending = NOTHING
        try:
            borrowed: list[Handle] = []
            buffers = self.recorder.encode(commands, self._hazards, borrowed)
            if buffers is not self._buffers:
                self._buffers, info.commandBufferCount, info.pCommandBuffers = buffers, len(buffers), buffers
            self._ticket[0] = ticket
            submit = context.functions.vkQueueSubmit
            self._in_flight.append((ticket, commands, borrowed))
            # Python raises KeyboardInterrupt only at calls and loops, so these two lines happen together.
            timeline.submitted, self._held = ticket, []
            result = submit(self._handle, 1, self._info_pointer, NULL)
            if result:  # nothing was submitted, so held work stays held
                timeline.submitted, self._held = ticket - 1, list(commands) if lane else []
                context.check(result, "submitting work")
        except BaseException:
            self._hazards.pending = EVERYTHING  # it may have counted on barriers that never went in
            if timeline.submitted < ticket and self._in_flight and self._in_flight[-1][0] == ticket:
                self._in_flight.pop()
            raise
        if lane:
            lane.tickets.append(ticket)
            lane.submissions += 1
            lane.blocker = lane.tickets[0] if len(lane.tickets) == lane.tickets.maxlen else 0

    def _retire(self) -> None:
        """Hand over the results of finished work, and let go of what it kept alive."""
        self.context.lease()
        in_flight, completed = self._in_flight, self.timeline.completed
        while in_flight and in_flight[0][0] <= completed:
            for on_done in filter(None, map(_on_done, in_flight[0][1])):
                on_done()
            self.recorder.buffers.spare += in_flight.popleft()[2]
        self.retired = completed
        self.context.collect()
