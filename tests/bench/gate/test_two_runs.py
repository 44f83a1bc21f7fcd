"""The gate on two separate runs: large slowdowns fail, and a noisy machine does not."""

import itertools
import math
from pathlib import Path

import numpy as np
import pyperf
import pytest
from scipy import stats

from vkiln.bench.core.results import Result, load
from vkiln.bench.gate import wording
from vkiln.bench.gate.comparison import compare
from vkiln.bench.gate.estimate import estimate

HOST = {"clock": "host", "device_kind": "gpu"}


@pytest.fixture(scope="module", params=["h200", "lavapipe"])
def baseline(request):
    """The baselines of 0.1.0, with their real noise."""
    return load(Path(__file__).with_name(f"{request.param}-0.1.0.json.gz"))


def scaled(result, factor):
    runs = [
        pyperf.Run(
            [factor * each for each in run.values], metadata=run.get_metadata(), collect_metadata=False
        )
        for run in result.pyperf.get_runs()
    ]
    return Result(pyperf.Benchmark(runs))


def only(results, processes):
    return [Result(pyperf.Benchmark([each.pyperf.get_runs()[n] for n in processes])) for each in results]


@pytest.mark.parametrize(("factor", "share"), [(2, 0.95), (10, 1)])
def test_a_large_slowdown_of_any_benchmark_fails(baseline, factor, share):
    caught = 0
    for start in range(20):  # a twentieth of them at a time, which is quicker than one by one
        new = [scaled(each, factor) if n % 20 == start else each for n, each in enumerate(baseline)]
        caught += compare(baseline, new).counts["slower"]
    assert caught >= share * len(baseline)


def test_the_processes_of_one_run_raise_no_alarm_against_each_other(baseline):
    count = baseline[0].pyperf.get_nrun()
    groups = [group for size in range(1, count) for group in itertools.combinations(range(count), size)]
    for old, new in itertools.permutations(groups, 2):
        if set(old).isdisjoint(new):
            assert not compare(only(baseline, old), only(baseline, new)).fails


@pytest.mark.parametrize("processes", [1, 3])
@pytest.mark.parametrize("count", [1, 3, 30])
def test_independent_noise_with_slow_spells(made_up, processes, count):
    def run(seed, factor=1):
        spells = np.random.default_rng(seed).random((count, processes)) < 0.1
        results = []
        for n, slow in enumerate(spells):
            runs = made_up(f"b{n}", 1 if n else factor, processes, between=0.03, seed=seed, **HOST)
            parts = [scaled(only([runs], [at])[0], 1.5 if slow[at] else 1) for at in range(processes)]
            results.append(Result(pyperf.Benchmark([part.pyperf.get_runs()[0] for part in parts])))
        return results

    olds = {seed: run(100 + seed) for seed in range(20)}
    assert sum(compare(old, run(seed)).fails for seed, old in olds.items()) <= 1
    factor = 2 if processes > 1 else 10
    assert sum(compare(old, run(seed, factor)).fails for seed, old in olds.items()) >= 19


def test_a_lone_kernel_from_one_process_is_decided_on_a_gpu(made_up):
    def verdict(ratio):
        return compare([made_up("a", 1, 1)], [made_up("a", ratio, 1, seed=1)]).changes[0].verdict

    assert [verdict(ratio) for ratio in (1, 1.1)] == ["same", "slower"]


def test_the_error_is_a_moderated_t(made_up):
    sides = [made_up("a", time, 2, 1, between=0.05, seed=n) for n, time in enumerate([1, 1.2])]
    logs = [np.log(side.pyperf.get_values()) for side in sides]
    own = np.mean([np.var(each, ddof=1) for each in logs])
    prior = (own * 2 / stats.chi2.median(2)) ** (1 / 4) * 0.007 ** (2 * 3 / 4)
    t = (logs[1].min() - logs[0].min()) / math.sqrt(2 * (4 * prior + 2 * own) / 6)
    assert estimate(*sides).p_value == pytest.approx(stats.t.sf(abs(t), 6), rel=0.01)


def test_regressions_do_not_hide_each_other(made_up):
    old = [made_up(f"b{n}", 1, **HOST) for n in range(20)]
    new = [made_up(f"b{n}", 1.5 if n < 15 else 1, seed=1, **HOST) for n in range(20)]
    assert compare(old, new).counts["slower"] == 15


@pytest.fixture
def timed(made_up):
    def make(microseconds, submit, processes=3, clock="host"):
        control = {"submit": [submit * 1e-6] * 5, "python": [5e-8] * 5}
        return [made_up("sync", microseconds * 1e-6, processes, seed=submit, clock=clock, control=control)]

    return make


@pytest.mark.parametrize("processes", [1, 3])
def test_a_slow_spell_of_the_machine_is_no_regression(timed, processes):
    comparison = compare(timed(16, 10, processes), timed(46, 29, processes))
    assert comparison.counts == {"inconclusive": 1}
    assert "The machine itself was slower" in " ".join(wording.remarks(comparison))
    assert compare(timed(16, 10, processes), timed(24, 10, processes)).fails


def test_the_control_excuses_neither_a_tenfold_slowdown_nor_a_kernel(timed):
    assert compare(timed(16, 10), timed(160, 100)).fails
    assert compare(timed(16, 10, clock="device"), timed(20, 29, clock="device")).fails


def test_a_slow_spell_in_a_quick_report_without_a_control_is_no_regression(made_up):
    def report(spell, seed):
        dispatches = [made_up(f"dispatch {n}", spell if n < 5 else 1, 1, seed=seed, **HOST) for n in range(8)]
        return dispatches + [made_up(f"kernel {n}", 1, 1, seed=seed) for n in range(40)]

    assert not compare(report(1, 0), report(46 / 16, 1)).fails


def test_a_lucky_sample_on_the_old_side_is_no_regression(made_up):
    def timed(*processes):
        metadata = made_up("stream", 1, **HOST).metadata
        runs = [pyperf.Run(values, metadata=metadata, collect_metadata=False) for values in processes]
        return [Result(pyperf.Benchmark(runs))]

    old = timed([52, 53, 54], [13, 52, 53], [48, 52, 59])
    assert not compare(old, timed([46, 52, 56], [52, 53, 54], [50, 52, 55])).fails
    assert compare(old, timed([146, 152, 156], [152, 153, 154], [150, 152, 155])).fails
