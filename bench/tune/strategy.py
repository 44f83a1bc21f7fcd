"""Chooses which configurations to measure next."""

import heapq
import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vkiln.bench.tune.space import Config, Point, Space, is_ordinal

RANDOM_START = 16  # results before the first model
REFIT_AFTER = 1.04  # times the results that the last model had, so that long searches fit seldom
MOST_SCORED = 20_000  # allowed points. A larger space offers the model draws and mutations instead.
DRAWS, MUTATIONS, PARENTS = 200, 1000, 4


class Search:
    """Proposes each allowed configuration at most once: first at random, then those that promise most.

    Unless it is `guided`, it stays random. The same seed, calls and results give the same proposals.
    """

    def __init__(self, space: Space, seed: int = 0, guided: bool = True) -> None:
        self.space, self.guided = space, guided
        self._random = np.random.default_rng(seed)
        self._known: set[Point] = set()  # asked for or told
        self._seconds: dict[Point, float] = {}
        self._ranked: Iterator[Point] = iter(())
        self._next_fit: float = RANDOM_START
        self._unranked = space.sample(self._random, self._known)
        if guided and (listed := _in_listed_order(space)):
            self._unranked, self._next_fit = iter(listed), math.inf
        elif guided:
            from vkiln.bench.tune.surrogate import Surrogate  # scikit-learn takes a second to import

            self._surrogate = Surrogate(space, seed)

    def ask(self, count: int) -> list[Config]:
        """Up to `count` new configurations, or none when there are no more. Earlier ones may be untold."""
        if self.guided and len(self._seconds) >= self._next_fit and min(self._seconds.values()) < math.inf:
            self._ranked, self._next_fit = self._rank(), len(self._seconds) * REFIT_AFTER
        return [self.space.config(point) for point in islice(self._new(), count)]

    def tell(self, config: Mapping[str, Any], seconds: float | None) -> None:
        """`seconds` is None for a failure. The configuration need not come from `ask`."""
        if (point := self.space.point(config)) is not None:
            self._known.add(point)
            self._seconds[point] = math.inf if seconds is None else seconds

    def _new(self) -> Iterator[Point]:
        for point in chain(self._ranked, self._unranked):
            if point not in self._known:
                self._known.add(point)
                yield point

    def _rank(self) -> Iterator[Point]:
        offered = self._near_and_far() if self._all is None else self._all
        candidates = self._random.permutation(offered)  # so that ties fall at random
        order = np.argsort(-self._surrogate.promise(self._seconds, candidates), kind="stable")
        ranked = (tuple(candidates[place].tolist()) for place in order)
        return (point for point in ranked if point not in self._known and self.space.allows(point))

    def _near_and_far(self) -> NDArray[np.intp]:
        """Mutations of the fastest points, by steps of every scale, and points from anywhere."""
        random, shape = self._random, np.array(self.space.shape)
        fastest = heapq.nsmallest(PARENTS, self._seconds, key=self._seconds.__getitem__)
        parents = random.choice(fastest, MUTATIONS)
        steps = (shape ** random.random(parents.shape)).astype(int) * random.choice([-1, 1], parents.shape)
        changed = random.random(parents.shape) < min(2 / len(shape), 0.5)
        far = random.integers(shape, size=(DRAWS, len(shape)))
        return np.vstack([(parents + steps * changed) % shape, far])

    @cached_property
    def _all(self) -> NDArray[np.intp] | None:
        points = self.space.points
        return None if points is None or len(points) > MOST_SCORED else np.array(points)


def _in_listed_order(space: Space) -> list[Point]:
    """The points, if the space is little but a list of names. A model cannot learn one name from another."""
    for axis, values in enumerate(space.values.values()):
        if not is_ordinal(values) and space.points and len(space.points) <= 2 * len(values):
            return sorted(space.points, key=itemgetter(axis))
    return []
