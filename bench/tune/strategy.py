"""Chooses which configurations to measure next."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from vkiln.bench.tune.space import Config, Point, Space


class Search:
    """Proposes each allowed configuration at most once."""

    def __init__(self, space: Space, seed: int = 0, guided: bool = True) -> None:
        self.space, self.guided = space, guided
        self._known: set[Point] = set()
        self._sample = space.sample(np.random.default_rng(seed), self._known)

    def ask(self, count: int) -> list[Config]:
        """Up to `count` new configurations, or none when there are no more."""
        points = list(islice(self._sample, count))
        self._known.update(points)
        return [self.space.config(point) for point in points]

    def tell(self, config: Mapping[str, Any], seconds: float | None) -> None:
        """`seconds` is None for a failure. The configuration need not come from `ask`."""
        if (point := self.space.point(config)) is not None:
            self._known.add(point)
