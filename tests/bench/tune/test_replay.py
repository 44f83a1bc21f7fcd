"""gemm-rtx3090.csv is CLBlast's GEMM as Kernel Tuner timed it on an RTX 3090. Its costs are in seconds.

It is the slice SA = SB, MDIMA = MDIMC, NDIMB = NDIMC of a file in the FAIR Benchmark Hub for Auto-Tuning, by
Willemsen, van Nieuwpoort and van Werkhoven (doi:10.5281/zenodo.15364124). Its licence is beside it.
"""

import csv
import itertools
import math
import re
from dataclasses import replace
from pathlib import Path

import pytest

from vkiln.bench.tune.journal import Journal
from vkiln.bench.tune.measurement import Measurement, Tuned
from vkiln.bench.tune.replay import Recording, main


def recorded():
    with Path(__file__).with_name("gemm-rtx3090.csv").open() as file:
        rows = list(csv.DictReader(file))
    *names, _, _ = rows[0]
    measured = [
        Measurement(
            {name: int(row[name]) for name in names},
            seconds=int(row["microseconds"]) / 1e6,
            cost=float(row["cost"]),
        )
        for row in rows
    ]
    space = {name: sorted({each.config[name] for each in measured}) for name in names}
    return Tuned("gemm", "RTX 3090", "CUDA", space, measured[0].config, measured)


def line(count, **fields):
    """Each point costs a second, and the default is the slowest."""
    measured = [replace(Measurement({"x": x}, seconds=1 + x, cost=1), **fields) for x in range(count)]
    return Tuned("line", "GPU", "1", {"x": list(range(count))}, {"x": count - 1}, measured)


def saved(tuned, path):
    Journal(path, tuned, "").keep(tuned.measurements)
    return str(path)


def stopped():
    return 0


def test_guided_search_comes_close_in_a_tenth_of_the_time_and_beats_random():
    recording = Recording(recorded())
    guided, random = (
        [recording.replay(0.1, seed, each, 16, stopped).excess for seed in range(10)]
        for each in (True, False)
    )
    assert max(guided) <= 0.03
    assert sum(guided) < sum(random) / 2


def test_recorded_costs_use_up_the_budget():
    recording = Recording(line(100))
    none, default, some, every = (
        recording.replay(share, 0, False, 8, stopped) for share in (0.001, 0.01, 0.25, 1)
    )
    assert (none.tried, default.tried, some.tried, every.tried) == (0, 1, 25, 100)
    assert (none.excess, default.excess, every.excess) == (math.inf, 99, 0)


def test_the_search_pays_for_its_own_time():
    assert Recording(line(100)).replay(0.2, 0, False, 8, itertools.count().__next__).tried == 10


def test_the_command_reads_a_journal(tmp_path, capsys):
    assert main([saved(line(30), tmp_path / "a.jsonl"), "--share=9", "--seeds=2"]) == 0
    out = capsys.readouterr().out
    assert "30 candidates took 30.0 s" in out
    assert re.findall(r"(\w+) +2 of 2", out) == ["guided", "random"]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("{}"), "not a journal"),
        (lambda path: saved(line(3, status="wrong", seconds=None), path), "no right candidate"),
    ],
)
def test_an_unusable_journal_is_refused(make, words, tmp_path, capsys):
    make(path := tmp_path / "a.jsonl")
    assert main([str(path)]) == 2
    assert words in capsys.readouterr().err
