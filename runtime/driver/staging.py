"""Uploads and downloads, through a ring of host-visible staging memory.

A large transfer goes in chunks, so that the host fills or empties one while the device copies another.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vkiln.runtime.driver.commands import Command, Copy
from vkiln.runtime.driver.image_commands import CopyTexels
from vkiln.runtime.driver.images import DeviceImage
from vkiln.runtime.driver.memory import Region
from vkiln.runtime.driver.pool import Pool
from vkiln.runtime.driver.queue import Queue, StreamState

SEGMENTS, SEGMENT_BYTES = 16, 2 << 20
_ALIGNMENT = 256


@dataclass
class _Segment:
    region: Region
    used: int = 0
    submit_id: int = 0  # of the last transfer through it


class StagingRing:
    """Up to SEGMENTS staging segments. Each is reused once its last transfer has been retired."""

    def __init__(self, queue: Queue, pool: Pool) -> None:
        self._queue, self._pool = queue, pool
        self._lock = threading.Lock()
        self._segments: list[_Segment] = []  # oldest first; they are made as they are needed

    def upload(self, data: NDArray[np.uint8], target: Region | DeviceImage, stream: StreamState) -> None:
        """Queue a copy of the bytes that `data` holds now."""

        def copy_chunk(start: int, staged: Region) -> Command:
            staged.host[:] = data[start : start + staged.size]
            if isinstance(target, DeviceImage):
                return CopyTexels(target, start, staged, to_image=True)
            return Copy(staged, target.part(start, staged.size))

        self._transfer(target, copy_chunk, stream)

    def download(self, source: Region | DeviceImage, out: NDArray[np.uint8], stream: StreamState) -> None:
        """Queue a copy into `out`, which is filled when the copy is retired."""

        def copy_chunk(start: int, staged: Region) -> Command:
            copy_out = partial(np.copyto, out[start : start + staged.size], staged.host)
            if isinstance(source, DeviceImage):
                return CopyTexels(source, start, staged, to_image=False, on_done=copy_out)
            return Copy(source.part(start, staged.size), staged, copy_out)

        self._transfer(source, copy_chunk, stream)

    def _transfer(
        self, whole: Region | DeviceImage, copy_chunk: Callable[[int, Region], Command], stream: StreamState
    ) -> None:
        _lease = self._queue.context.lease()
        with self._lock:
            for start in range(0, whole.size, SEGMENT_BYTES):
                length = min(SEGMENT_BYTES, whole.size - start)
                segment = self._segment_with_room(length)
                staged = segment.region.part(segment.used, length)
                segment.used += length + -length % _ALIGNMENT
                try:
                    self._queue.enqueue([copy_chunk(start, staged)], stream)
                finally:  # the chunk may be queued even if waiting for a slot was interrupted
                    segment.submit_id = max(segment.submit_id, stream.last)

    def _segment_with_room(self, size: int) -> _Segment:
        """Return the newest segment if it has room, else the oldest if it is free, else a new one.

        When the ring has its full size, this waits for the oldest.
        """
        segments, retired = self._segments, self._queue.retired
        if segments and segments[-1].submit_id <= retired:
            segments[-1].used = 0
        if segments and segments[-1].used + size <= SEGMENT_BYTES:
            return segments[-1]
        if len(segments) == SEGMENTS or (segments and segments[0].submit_id <= retired):
            if segments[0].submit_id > retired:
                self._queue.wait(segments[0].submit_id)
            segments[0].used = 0
            segments[:] = segments[1:] + segments[:1]
        else:
            segments.append(_Segment(self._pool.allocate(SEGMENT_BYTES, spill=True)))
        return segments[-1]
