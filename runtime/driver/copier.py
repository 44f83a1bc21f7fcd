"""Copies large arrays on several threads, because one core moves far less than a GPU's link does."""

import threading
from contextlib import suppress
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from vkiln.runtime import system

Bytes = NDArray[np.uint8]
MAX_THREADS = 8  # the caller's included
PIECE_BYTES = 2 << 20  # with smaller pieces, the threads spend their time waiting for the GIL


class Piece:
    """A part of a copy. Any thread may run it, any number of times, and it is copied once.

    Until then it holds `keep`, so that mapped memory cannot be freed under a helper.
    """

    def __init__(self, target: Bytes, source: Bytes, keep: object) -> None:
        self._lock = threading.RLock()  # a signal handler may close the device in the middle
        self._is_taken = False
        self._to_copy: tuple[Bytes, Bytes, object] | None = target, source, keep

    def run(self) -> None:
        """Copy it, or wait for the thread that is doing so."""
        self._is_taken = True
        with self._lock:
            if self._to_copy:
                np.copyto(*self._to_copy[:2])
                self._to_copy = None

    def run_unless_taken(self) -> None:
        if not self._is_taken:
            self.run()


def split(target: Bytes, source: Bytes, keep: object) -> list[Piece]:
    """Return the pieces of a copy between arrays that do not overlap."""
    starts = range(0, len(source), PIECE_BYTES)
    return [Piece(target[at : at + PIECE_BYTES], source[at : at + PIECE_BYTES], keep) for at in starts]


def finish(pieces: list[Piece]) -> None:
    """Return once all are copied. The caller copies what no helper has taken, so it needs none."""
    if not (left := pieces[:]):  # a copy, as another thread may be finishing them too
        return
    for piece in reversed(left):
        piece.run_unless_taken()
    for piece in left:
        piece.run()
    pieces.clear()


class Copier:
    """Helper threads, which start when they are first needed, and sleep between copies."""

    def __init__(self) -> None:
        self._most, self._started = min(MAX_THREADS, system.cores()) - 1, 0
        self._pieces: SimpleQueue[Piece | None] = SimpleQueue()

    def start(self, pieces: list[Piece]) -> None:
        """Offer pieces to the helpers. Only `finish` makes sure that they are copied."""
        with suppress(RuntimeError):  # the system allows no more threads, or Python is exiting
            while self._started < self._most:
                threading.Thread(target=self._help, name="vkiln copier", daemon=True).start()
                self._started += 1
        for piece in pieces[:] if self._started else ():
            self._pieces.put(piece)

    def copy(self, target: Bytes, source: Bytes) -> None:
        """Do `target[:] = source`. No helper touches either once this has returned or raised."""
        if len(source) <= PIECE_BYTES or np.may_share_memory(target, source):
            target[:] = source
            return
        pieces = split(target, source, None)
        try:
            self.start(pieces)
            finish(pieces)
        except BaseException:
            finish(pieces)
            raise

    def close(self) -> None:
        """Let the helpers end."""
        self._pieces.put(None)

    def _help(self) -> None:
        while piece := self._pieces.get():
            piece.run_unless_taken()
        self._pieces.put(None)  # for the next helper
