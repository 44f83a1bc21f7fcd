"""Decides where barriers go, from the bytes that commands read and write.

Every block of memory has its own stretch of one address space, so a set of bytes is a sorted list of
edges: start, end, start, end.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

Span = tuple[int, int]
_MOST_EDGES_COMPARED = 256  # past this, a barrier costs less than finding out that none is needed


def _add(edges: list[int], start: int, end: int) -> None:
    if start < end:
        first, last = bisect_left(edges, start), bisect_right(edges, end)
        edges[first:last] = [start, end][first % 2 : 2 - last % 2]


def _meet(edges: list[int], others: list[int]) -> bool:
    for index in range(0, len(others), 2):
        position = bisect_right(edges, others[index])
        if position % 2 or (position < len(edges) and edges[position] < others[index + 1]):
            return True
    return False


class Footprint:
    __slots__ = ("touched", "written")

    def __init__(self, reads: Iterable[Span] = (), writes: Iterable[Span] = ()) -> None:
        self.touched: list[int] = []
        self.written: list[int] = []
        for span in reads:
            _add(self.touched, *span)
        for span in writes:
            _add(self.touched, *span)
            _add(self.written, *span)

    def conflicts(self, other: "Footprint") -> bool:
        """Is there a byte that both touch and at least one writes?"""
        return _meet(self.written, other.touched) or _meet(self.touched, other.written)

    def include(self, other: "Footprint") -> None:
        for mine, theirs in ((self.touched, other.touched), (self.written, other.written)):
            for index in range(0, len(theirs), 2):
                _add(mine, theirs[index], theirs[index + 1])

    def copy(self) -> "Footprint":
        twin = Footprint()
        twin.touched, twin.written = self.touched[:], self.written[:]
        return twin


NOTHING = Footprint()
EVERYTHING = Footprint(writes=[(0, 1 << 256)])


class Hazards:
    """What has been touched since the last barrier. A barrier orders everything, also across submissions."""

    __slots__ = ("_shared", "pending")

    def __init__(self) -> None:
        self.restart(NOTHING)

    def restart(self, footprint: Footprint) -> None:
        self.pending = footprint
        self._shared = True  # it is a command's own, and must be copied before it grows

    def admit(self, footprint: Footprint) -> bool:
        """Note the next command's accesses, and say whether a barrier must come before it."""
        pending = self.pending
        if pending is footprint:
            return bool(footprint.written)
        if (
            pending is NOTHING
            or len(footprint.touched) > _MOST_EDGES_COMPARED
            or pending.conflicts(footprint)
        ):
            self.pending, self._shared = footprint, True
            return pending is not NOTHING
        if self._shared:
            self.pending, self._shared = pending.copy(), False
        self.pending.include(footprint)
        return False
