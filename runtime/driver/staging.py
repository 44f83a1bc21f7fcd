"""Uploads and downloads, through a ring of host-visible staging memory.

A large transfer goes in chunks, so that the host's threads fill or empty some while the device copies others.
"""

import threading
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from vkiln.runtime.driver.commands import Command, Copy
from vkiln.runtime.driver.copier import PIECE_BYTES, Bytes, Piece, finish, split
from vkiln.runtime.driver.image_commands import CopyTexels
from vkiln.runtime.driver.images import DeviceImage
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.pool import Pool
from vkiln.runtime.driver.queue import Queue, StreamState

SEGMENTS, SEGMENT_BYTES = 8, 8 << 20
FILLED_AT_ONCE = 3  # chunks of an upload, so that the threads have work while the caller submits one
_ALIGNMENT = 256


@dataclass
class _Segment:
    region: Region
    used: int = 0
    submit_id: int = 0  # of the last transfer through it
    copying: list[Piece] = field(default_factory=list)  # the host's unfinished copy into or out of it


class StagingRing:
    """Up to SEGMENTS staging segments. Each is reused once the device and the host have done with it."""

    def __init__(self, queue: Queue, pool: Pool) -> None:
        self._queue, self._pool, self._copier = queue, pool, queue.context.copier
        self._lock = threading.Lock()
        self._segments: list[_Segment] = []  # oldest first; they are made as they are needed

    def upload(self, data: Bytes, target: Region | DeviceImage, stream: StreamState) -> None:
        """Queue a copy of the bytes that `data` holds now."""
        _lease = self._queue.context.lease()
        filling: deque[tuple[_Segment, Command]] = deque()
        with self._lock:
            for start in range(0, target.size, SEGMENT_BYTES):
                if len(filling) == FILLED_AT_ONCE:
                    self._enqueue(*filling.popleft(), stream)
                segment, staged = self._take(min(SEGMENT_BYTES, target.size - start), len(filling))
                self._start_copy(staged.host, data[start : start + staged.size], segment)
                if isinstance(target, DeviceImage):
                    filling.append((segment, CopyTexels(target, start, staged, to_image=True)))
                else:
                    filling.append((segment, Copy(staged, target.part(start, staged.size))))
            for segment, command in filling:
                self._enqueue(segment, command, stream)

    def download(self, source: Region | DeviceImage, out: Bytes, stream: StreamState) -> None:
        """Queue a copy into `out`, which is full once the last chunk has been retired."""
        _lease = self._queue.context.lease()
        with self._lock:
            for start in range(0, source.size, SEGMENT_BYTES):
                segment, staged = self._take(min(SEGMENT_BYTES, source.size - start))
                copy_out = partial(self._copy_out, segment, staged, out, start)
                command: Command
                if isinstance(source, DeviceImage):
                    command = CopyTexels(source, start, staged, to_image=False, on_done=copy_out)
                else:
                    command = Copy(source.part(start, staged.size), staged, copy_out)
                self._enqueue(segment, command, stream)

    def _enqueue(self, segment: _Segment, command: Command, stream: StreamState) -> None:
        finish(segment.copying)
        try:
            self._queue.enqueue([command], stream)
        finally:  # the chunk may be queued even if waiting for a slot was interrupted
            segment.submit_id = max(segment.submit_id, stream.last)

    def _copy_out(self, segment: _Segment, staged: Region, out: Bytes, start: int) -> None:
        """Empty a chunk that has arrived. All but the last are left to the threads."""
        if not start:
            self._finish_copies()  # a download that was interrupted may still be writing to `out`
        if start + staged.size < len(out):
            self._start_copy(out[start : start + staged.size], staged.host, segment)
        else:  # this chunk may share its segment with another transfer, which then owns `copying`
            self._copier.copy(out[start:], staged.host)
            self._finish_copies()

    def _start_copy(self, target: Bytes, source: Bytes, segment: _Segment) -> None:
        finish(segment.copying)
        if len(source) <= PIECE_BYTES:
            target[:] = source
        else:
            segment.copying = split(target, source, keep=self._queue.context.lease())
            self._copier.start(segment.copying)

    def _finish_copies(self) -> None:
        for pieces in [segment.copying for segment in self._segments[:] if segment.copying]:
            finish(pieces)

    def _take(self, size: int, filling: int = 0) -> tuple[_Segment, Region]:
        """Return room for a chunk. The newest `filling` segments hold chunks that are not queued yet."""
        segment = self._segment_with_room(size, filling)
        staged = segment.region.part(segment.used, size)
        segment.used += size + -size % _ALIGNMENT
        return segment, staged

    def _segment_with_room(self, size: int, filling: int) -> _Segment:
        """Return the newest segment if it has room, else the oldest if it is free, else a new one.

        When the ring has its full size, this waits for the oldest.
        """
        segments, retired = self._segments, self._queue.retired
        if segments and not filling and segments[-1].submit_id <= retired:
            segments[-1].used = 0
        if segments and segments[-1].used + size <= SEGMENT_BYTES:
            return segments[-1]
        if len(segments) == SEGMENTS or (len(segments) > filling and segments[0].submit_id <= retired):
            if segments[0].submit_id > retired:
                self._queue.wait(segments[0].submit_id)
            segments[0].used = 0
            segments[:] = segments[1:] + segments[:1]
        else:
            segments.append(_Segment(self._pool.allocate(SEGMENT_BYTES, spill=True)))
        return segments[-1]
