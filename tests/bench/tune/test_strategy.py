import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkiln.bench.core.case import CaseError
from vkiln.bench.tune.space import Space
from vkiln.bench.tune.strategy import Search


def searched(space, time, count, batch=8, **options):
    """Each configuration that was proposed, with its time."""
    search, tried = Search(space, **options), []
    while len(tried) < count and (configs := search.ask(batch)):
        for config in configs:
            tried.append((config, time(config)))
            search.tell(*tried[-1])
    return tried


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    values=st.lists(
        st.sampled_from([0, 1, True, 1.5, -2, 2**70, None, "a", (1, 2)]),
        min_size=1,
        max_size=5,
        unique_by=repr,
    ),
    batch=st.integers(3, 20),
    fails=st.sampled_from([0, 0.5, 1]),
    guided=st.booleans(),
)
def test_every_allowed_point_is_proposed_once(values, batch, fails, guided):
    space = Space({"a": values, "b": range(6), "c": ["x", "y", "z"]}, lambda config: config["b"] != 2)
    random = np.random.default_rng(0)
    tried = searched(
        space, lambda _: None if random.random() < fails else random.random(), 1000, batch, guided=guided
    )
    assert sorted(space.point(config) for config, _ in tried) == space.points


def test_points_that_are_outstanding_or_were_told_are_not_proposed():
    space = Space({"a": range(10), "b": range(10)})
    search = Search(space)
    for a in range(10):
        for b in range(3):
            search.tell({"a": a, "b": b}, 1 + a)
    search.tell({"a": 99, "b": 0}, 1)  # from a space that has changed since
    asked = [space.point(config) for _ in range(80) for config in search.ask(1)]
    assert sorted(asked) == [(a, b) for a in range(10) for b in range(3, 10)]


def test_a_billion_points_are_searched_without_being_listed():
    calls = []

    def allowed(config):
        calls.append(config)
        return config["p0"] != config["p1"]

    def time(config):
        return None if config["p2"] > 7 else 1 + sum((value - 3) ** 2 for value in config.values()) / 20

    space = Space({f"p{index}": range(10) for index in range(9)}, allowed)
    guided, random = (searched(space, time, 240, guided=each) for each in (True, False))
    assert len(calls) < 5000
    assert all(config["p0"] != config["p1"] for config, _ in guided)
    assert min(each or math.inf for _, each in guided) <= 1.2 < min(each or math.inf for _, each in random)


def test_the_seed_decides_the_order():
    space = Space({"a": range(30), "b": range(30)})
    first, again, other = (searched(space, lambda c: 1 + c["a"], 40, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_a_list_of_names_is_tried_in_its_order():
    names = [f"tile{index * 7 % 40}" for index in range(40)]
    tried = searched(
        Space(
            {"impl": ["a", "b"], "tile": names},
            lambda config: config["impl"] == "ab"[len(config["tile"]) % 2],
        ),
        lambda config: len(config["tile"]),
        40,
    )
    assert [config["tile"] for config, _ in tried] == names


@pytest.mark.parametrize(
    ("allowed", "words"), [(lambda _: False, "refuses all 2"), (lambda c: c["b"], "KeyError")]
)
def test_a_bad_predicate_is_named(allowed, words):
    with pytest.raises(CaseError, match=words):
        Search(Space({"a": [1, 2]}, allowed)).ask(1)
