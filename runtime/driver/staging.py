"""Uploads and downloads, through a ring of host-visible memory that is used again and again.

A large transfer goes in pieces, so the host fills or empties one while the device copies another.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vkiln.runtime.driver.commands import Copy
from vkiln.runtime.driver.memory import Pool, Region
from vkiln.runtime.driver.queue import Lane, Queue

SEGMENTS, SEGMENT_BYTES = 16, 2 << 20
_ALIGNMENT = 256


@dataclass
class _Segment:
    region: Region
    used: int = 0
    ticket: int = 0  # of the last transfer through it


class StagingRing:
    def __init__(self, queue: Queue, pool: Pool) -> None:
        self._queue, self._pool = queue, pool
        self._lock = threading.Lock()
        self._segments: list[_Segment] = []  # oldest first; they are made as they are needed

    def upload(self, data: NDArray[np.uint8], target: Region, lane: Lane) -> None:
        """Queue a copy of the bytes that `data` holds now."""

        def piece(start: int, staged: Region) -> Copy:
            staged.host[:] = data[start : start + staged.size]
            return Copy(staged, target.part(start, staged.size))

        self._transfer(target.size, piece, lane)

    def download(self, source: Region, out: NDArray[np.uint8], lane: Lane) -> None:
        """Queue a copy that has filled `out` once it has been waited for."""

        def piece(start: int, staged: Region) -> Copy:
            hand_over = partial(np.copyto, out[start : start + staged.size], staged.host)
            return Copy(source.part(start, staged.size), staged, hand_over)

        self._transfer(source.size, piece, lane)

    def _transfer(self, size: int, piece: Callable[[int, Region], Copy], lane: Lane) -> None:
        _lease = self._queue.context.lease()
        with self._lock:
            for start in range(0, size, SEGMENT_BYTES):
                length = min(SEGMENT_BYTES, size - start)
                segment = self._segment_with_room(length)
                staged = segment.region.part(segment.used, length)
                segment.used += length + -length % _ALIGNMENT
                try:
                    self._queue.put([piece(start, staged)], lane)
                finally:  # the piece may be queued even if waiting for a slot was interrupted
                    segment.ticket = max(segment.ticket, lane.last)

    def _segment_with_room(self, size: int) -> _Segment:
        segments, retired = self._segments, self._queue.retired
        if segments and segments[-1].ticket <= retired:
            segments[-1].used = 0
        if segments and segments[-1].used + size <= SEGMENT_BYTES:
            return segments[-1]
        if len(segments) == SEGMENTS or (segments and segments[0].ticket <= retired):
            if segments[0].ticket > retired:
                self._queue.wait(segments[0].ticket)
            segments[0].used = 0
            segments[:] = segments[1:] + segments[:1]
        else:
            segments.append(_Segment(self._pool.allocate(SEGMENT_BYTES)))
        return segments[-1]
