"""Measures the history's false alarms and catches: python tests/bench/history/simulate.py [HISTORIES]

Each simulated benchmark takes its noise and its number of processes from one in results/.
"""

import math
import sys
from pathlib import Path

import numpy as np

from vkiln.bench.core import results
from vkiln.bench.history import store, trend

RESULTS = Path(__file__).parents[3] / "results"


def noises(path, peers=True):
    """For each benchmark: its processor, its processes, and the deviation between them."""
    (run,) = store.runs_of([each for each in results.load(path) if peers or not each.peer])
    return [
        (processor, len(seconds), np.std(np.log(seconds), ddof=1))
        for processor, benchmarks in run.seconds.items()
        for seconds in benchmarks.values()
    ]


def creeps(rng, noise, truth, spells):
    """Processes have heavy tails, and each job adds as much again. In a spell, the host is 3 times slower."""
    processor, processes, deviation = noise
    draws = rng.standard_t(4, (len(truth), processes + 1)) * deviation / math.sqrt(2)
    logs = draws[:, 1:] + draws[:, :1] + (truth + spells * math.log(3) * (processor == "cpu"))[:, None]
    times, errors = np.median(logs, axis=1), np.ptp(logs, axis=1) / processes
    return trend.drift(times, trend.noise(times, errors, trend.ASSUMED_NOISE[processor]), 0.05).creeps


def false_alarms(rng, benchmarks, commits, histories, spell_chance=0):
    """How many histories of unchanged code fail, on any benchmark."""
    all_spells = rng.random((histories, commits)) < spell_chance
    return sum(
        any(creeps(rng, each, np.zeros(commits), spells) for each in benchmarks) for spells in all_spells
    )


def caught(rng, benchmarks, after):
    """The share of benchmarks that fail `after` commits after five changes of 3% in a row."""
    truth = np.clip(np.arange(-49, 6 + after), 0, 5) * math.log(1.03)
    return np.mean([creeps(rng, each, truth, 0) for each in benchmarks])


if __name__ == "__main__":
    histories, rng = int(sys.argv[1]) if sys.argv[1:] else 100, np.random.default_rng(0)
    for name in "h200", "lavapipe":
        benchmarks = noises(RESULTS / f"{name}.json")
        for commits, chance in (6, 0), (20, 0), (200, 0), (20, 0.1), (200, 0.1):
            count = false_alarms(rng, benchmarks, commits, histories, chance)
            print(f"{name}, {commits} commits, spells {chance:.0%}: {count} of {histories} fail", flush=True)
        for processor in sorted({each[0] for each in benchmarks}):
            some = [each for each in benchmarks if each[0] == processor] * 5
            print(f"{name}, {processor}:", *(f"{caught(rng, some, n):.0%} after {n};" for n in (0, 10, 50)))
    own = [each for each in noises(RESULTS / "h200.json", peers=False) if each[0] == "gpu"] * 5
    print("h200, gpu, no peers:", *(f"{caught(rng, own, n):.0%} after {n};" for n in (0, 10, 50)))
