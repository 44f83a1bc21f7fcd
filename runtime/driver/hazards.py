"""Decides where barriers go, from the bytes that commands read and write.

Each memory block has its own range of one virtual address space (see `Region.span`). A set of bytes is a
sorted list of edges: start, end, start, end. An address is in the set if an odd number of edges are at or
below it.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

Span = tuple[int, int]
_MAX_EDGES_COMPARED = 256  # past this, a barrier costs less than finding out that none is needed


def _add(edges: list[int], start: int, end: int) -> None:
    """Add the bytes from `start` to `end` to a set, in place."""
    if start < end:
        first, last = bisect_left(edges, start), bisect_right(edges, end)
        edges[first:last] = (start, end)[first % 2 : 2 - last % 2]


def _intersect(edges: list[int], others: list[int]) -> bool:
    """Return whether two sets share a byte."""
    index = len(others) if edges else 0
    while index:
        index -= 2
        position = bisect_right(edges, others[index])
        if position % 2 or (position < len(edges) and edges[position] < others[index + 1]):
            return True
    return False


class Footprint:
    """The bytes that one or more commands read, and those that they write."""

    __slots__ = ("read", "written")

    def __init__(self, reads: Iterable[Span] = (), writes: Iterable[Span] = ()) -> None:
        self.read: list[int] = []
        self.written: list[int] = []
        for start, end in reads:
            _add(self.read, start, end)
        for start, end in writes:
            _add(self.written, start, end)

    def conflicts(self, other: "Footprint") -> bool:
        """Return whether there is a byte that both access and at least one writes."""
        written = self.written
        return (
            _intersect(written, other.written)
            or _intersect(written, other.read)
            or _intersect(self.read, other.written)
        )

    def include(self, other: "Footprint") -> None:
        """Add the accesses of `other` to this footprint."""
        for mine, theirs in ((self.read, other.read), (self.written, other.written)):
            index = 0
            while index < len(theirs):
                _add(mine, theirs[index], theirs[index + 1])
                index += 2

    def copy(self) -> "Footprint":
        duplicate = Footprint()
        duplicate.read, duplicate.written = self.read[:], self.written[:]
        return duplicate


NOTHING = Footprint()
EVERYTHING = Footprint(writes=[(0, 1 << 256)])


class Hazards:
    """Tracks the accesses since the last barrier. A barrier orders everything, also across submissions."""

    __slots__ = ("_own", "pending")

    def __init__(self) -> None:
        self.pending = NOTHING  # may be a command's own footprint, so it is copied before it is extended
        self._own: Footprint | None = None  # the last such copy, which may be extended in place

    def track(self, footprint: Footprint) -> bool:
        """Add the next command's accesses, and return whether a barrier must come before it."""
        pending = self.pending
        if pending is footprint:
            return bool(footprint.written)
        if pending is NOTHING:
            self.pending = footprint
            return False
        if len(footprint.written) > _MAX_EDGES_COMPARED or pending.conflicts(footprint):
            self.pending = footprint
            return True
        if pending is not self._own:
            pending = self.pending = self._own = pending.copy()
        pending.include(footprint)
        return False
