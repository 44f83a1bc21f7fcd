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
        edges[first:last] = (start, end)[first % 2 : 2 - last % 2]


def _meet(edges: list[int], others: list[int]) -> bool:
    index = len(others) if edges else 0
    while index:
        index -= 2
        position = bisect_right(edges, others[index])
        if position % 2 or (position < len(edges) and edges[position] < others[index + 1]):
            return True
    return False


class Footprint:
    __slots__ = ("read", "written")

    def __init__(self, reads: Iterable[Span] = (), writes: Iterable[Span] = ()) -> None:
        self.read: list[int] = []
        self.written: list[int] = []
        for start, end in reads:
            _add(self.read, start, end)
        for start, end in writes:
            _add(self.written, start, end)

    def conflicts(self, other: "Footprint") -> bool:
        """Is there a byte that both touch and at least one writes?"""
        written = self.written
        return _meet(written, other.written) or _meet(written, other.read) or _meet(self.read, other.written)

    def include(self, other: "Footprint") -> None:
        for mine, theirs in ((self.read, other.read), (self.written, other.written)):
            index = 0
            while index < len(theirs):
                _add(mine, theirs[index], theirs[index + 1])
                index += 2

    def copy(self) -> "Footprint":
        twin = Footprint()
        twin.read, twin.written = self.read[:], self.written[:]
        return twin


NOTHING = Footprint()
EVERYTHING = Footprint(writes=[(0, 1 << 256)])


class Hazards:
    """What has been touched since the last barrier. A barrier orders everything, also across submissions."""

    __slots__ = ("_own", "pending")

    def __init__(self) -> None:
        self.pending = NOTHING  # may be set to any footprint, which is copied before it grows
        self._own: Footprint | None = None

    def admit(self, footprint: Footprint) -> bool:
        """Note the next command's accesses, and say whether a barrier must come before it."""
        pending = self.pending
        if pending is footprint:
            return bool(footprint.written)
        if pending is NOTHING:
            self.pending = footprint
            return False
        if len(footprint.written) > _MOST_EDGES_COMPARED or pending.conflicts(footprint):
            self.pending = footprint
            return True
        if pending is not self._own:
            pending = self.pending = self._own = pending.copy()
        pending.include(footprint)
        return False
