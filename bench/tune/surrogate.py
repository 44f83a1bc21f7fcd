"""Predicts which configurations are worth measuring, from those that have been measured."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.tree import ExtraTreeRegressor

from vkiln.bench.tune.space import Point, Space, is_ordinal

TREES = 24
FEATURES_A_SPLIT = 1 / 3  # Trees that differ more keep the search out of local optima.
MOST_CATEGORIES = 16  # that get a column each


class Surrogate:
    """Extremely randomised trees. Unlike a smooth model, they follow the cliffs that GPUs have."""

    def __init__(self, space: Space, seed: int) -> None:
        self._columns = [_columns(values) for values in space.values.values()]
        self._random = np.random.RandomState(seed % 2**32)

    def promise(self, seconds: Mapping[Point, float], candidates: NDArray[np.intp]) -> NDArray[np.float64]:
        """Each candidate's merit: the trees' mean plus their spread. A failure takes infinite `seconds`."""
        # The cube spends the trees on the fast configurations. Slow and failed ones are all near 0.
        merit = (1 - rankdata(list(seconds.values())) / len(seconds)) ** 3
        known, unknown = self._features(np.array(list(seconds))), self._features(candidates)
        with sklearn.config_context(skip_parameter_validation=True):  # which takes longer than the fit
            trees = [
                ExtraTreeRegressor(max_features=FEATURES_A_SPLIT, random_state=self._random)
                for _ in range(TREES)
            ]
            votes = np.array([tree.fit(known, merit).predict(unknown, check_input=False) for tree in trees])
        return np.asarray(votes.mean(axis=0) + votes.std(axis=0))

    def _features(self, points: NDArray[np.intp]) -> NDArray[np.float32]:
        return np.hstack([columns[places] for columns, places in zip(self._columns, points.T, strict=True)])


def _columns(values: Sequence[Any]) -> NDArray[np.float32]:
    """A row of features for each value of one parameter."""
    if is_ordinal(values):
        rank = np.argsort(np.argsort(values))
        power_of_two = [isinstance(value, int) and value.bit_count() == 1 for value in values]
        return np.column_stack([rank] if all(power_of_two) else [rank, power_of_two]).astype(np.float32)
    if 2 < len(values) <= MOST_CATEGORIES:
        return np.eye(len(values), dtype=np.float32)
    return np.arange(len(values), dtype=np.float32)[:, None]
