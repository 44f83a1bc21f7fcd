"""A space of configurations: each parameter's values, and a predicate for which combinations are allowed."""

import itertools
import json
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

import numpy as np

from vkiln.bench.core.case import CaseError, locating_errors

Config = dict[str, Any]
Point = tuple[int, ...]  # for each parameter, the place of its value

MOST_LISTED = 1_000_000  # a larger space is only ever sampled
MOST_DRAWS, MOST_DRAWING_SECONDS = 1_000_000, 10  # in a row, without one that is of use


class Space:
    """`values` are those of a Case, which has checked them."""

    def __init__(
        self, values: Mapping[str, Sequence[Any]], allowed: Callable[[Config], object] | None = None
    ) -> None:
        self.values = values
        self.shape = tuple(map(len, self.values.values()))
        self.size = math.prod(self.shape)  # allowed or not
        self._allowed = allowed
        self._places = {
            name: {_key(value): place for place, value in enumerate(each)}
            for name, each in self.values.items()
        }

    def config(self, point: Point) -> Config:
        return {name: each[place] for (name, each), place in zip(self.values.items(), point, strict=True)}

    def point(self, config: Mapping[str, Any]) -> Point | None:
        """Where `config` lies, or None if it is outside. It may have been through JSON."""
        if config.keys() != self.values.keys():
            return None
        point = tuple(places.get(_key(config[name]), -1) for name, places in self._places.items())
        return None if -1 in point else point

    def allows(self, point: Point) -> bool:
        return next(self.allowed_among([point]), None) is not None

    def allowed_among(self, points: Iterable[Point]) -> Iterator[Point]:
        with locating_errors("Its `allowed`"):
            yield from (each for each in points if not self._allowed or self._allowed(self.config(each)))

    @cached_property
    def points(self) -> list[Point] | None:
        """Every allowed point, or None if the space is too large to list."""
        if self.size > MOST_LISTED:
            return None
        if points := list(self.allowed_among(itertools.product(*map(range, self.shape)))):
            return points
        raise CaseError(f"`allowed` refuses all {self.size:,} configurations of the space.")

    def sample(self, random: np.random.Generator, known: Set[Point] = frozenset()) -> Iterator[Point]:
        """Allowed points that are not `known`, at random. It ends when it can find no more."""
        if self.points is not None:
            shuffled = (self.points[place] for place in random.permutation(len(self.points)))
            yield from (point for point in shuffled if point not in known)
            return
        found: set[Point] = set()
        misses, since = 0, time.monotonic()
        while misses < MOST_DRAWS and time.monotonic() - since < MOST_DRAWING_SECONDS:
            drawn = random.integers(self.shape, size=(256, len(self.shape))).tolist()
            misses += len(drawn)
            for point in self.allowed_among(map(tuple, drawn)):
                if point not in known and point not in found:
                    found.add(point)
                    yield point
                    misses, since = 0, time.monotonic()
        if not found and not known:
            raise CaseError(
                f"`allowed` refused all {misses:,} configurations drawn at random from {self.size:,}. "
                "List fewer values, or work out in `bind` those that follow from others."
            )


def is_ordinal(values: Iterable[Any]) -> bool:
    """Numbers have an order. Any other values are categories."""
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def _key(value: Any) -> str:
    """Unlike ==, this tells True from 1, and takes a list for a tuple."""
    return json.dumps(value, default=repr)
