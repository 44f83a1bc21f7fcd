"""The schedule of turns, on made-up processes."""

import math
import random
from contextlib import nullcontext

import pytest

from vkiln.bench.core.results import Run
from vkiln.bench.gate.comparison import compare
from vkiln.bench.gate.live import turns
from vkiln.bench.gate.live.side import Side, SideError


@pytest.fixture
def play(monkeypatch, tmp_path):
    """Takes turns on `names`. `cost(side, name, bias)` is a turn's time. A process keeps its bias."""
    rng = random.Random(0)

    def run(names, cost, **schedule):
        class Process:
            def __init__(self):
                self.bias = rng.gauss(0, 1)

            def send(self, *request):
                self.request = request

            def receive(self):
                match self.request:
                    case "open", words, _:
                        self.side = words[-1]
                        return names
                    case "prepare", name, _:
                        self.name = name
                        return None
                    case "warm_up", _:
                        return {"name": self.name, "loops": 1, "clock": "host"}
                return cost(self.side, self.name, self.bias)

            def ask(self, *request):
                self.send(*request)
                return self.receive()

        monkeypatch.setattr(turns, "Process", lambda _: nullcontext(Process()))
        runs = Run(), Run()
        turns.take_turns(
            [Side(name, [name]) for name in ("old", "new")], runs, turns.Schedule(**schedule), tmp_path
        )
        return runs

    return run


def verdicts(runs, threshold=0.05):
    return {change.name: change.verdict for change in compare(*runs, threshold).changes}


def test_a_slowdown_shows_through_drift_and_neither_side_is_always_first(play):
    order = []

    def cost(side, name, bias):
        order.append(side)
        return 3 ** ((len(order) - 1) // 2 % 4) * (1.2 if side == "new" else 1)

    assert verdicts(play(["a"], cost)) == {"a": "slower"}
    assert order[:16] == ["old", "new", "new", "old"] * 2 + ["new", "old", "old", "new"] * 2


def test_only_open_answers_get_more_pairs_and_only_up_to_a_limit(play):
    def cost(side, name, bias):
        return {"steady": 1, "slowed": 2 if side == "new" else 1, "noisy": math.exp(bias)}[name]

    _, new = play(["steady", "slowed", "noisy"], cost)
    assert [each.pyperf.get_nrun() for each in new.results.values()] == [4, 8, 16]


def test_processes_that_differ_for_life_raise_no_more_than_the_promised_alarms(play):
    runs = (play(["a"], lambda side, name, bias: math.exp(0.2 * bias), threshold=0) for _ in range(200))
    assert sum(verdicts(each, 0)["a"] == "slower" for each in runs) <= 5  # 2 are expected


def test_processes_that_are_slow_for_life_neither_hide_a_slowdown_nor_pose_as_one(play):
    def outcomes(factor):
        def cost(side, name, bias):
            return (3 if bias > 0.67 else 1) * math.exp(0.02 * bias) * (factor if side == "new" else 1)

        return [verdicts(play(["a"], cost))["a"] for _ in range(100)]

    assert outcomes(1).count("slower") <= 1
    assert outcomes(1.15).count("slower") >= 90


def test_a_crash_costs_one_benchmark(play):
    def cost(side, name, bias):
        if (side, name) == ("new", "b"):
            raise SideError("crash", "it ended", 1)
        return 1

    assert verdicts(play(["a", "b", "c"], cost)) == {"a": "same", "b": "failed", "c": "same"}
