"""The gate's statistics, on made-up times."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkiln.bench.gate import study
from vkiln.bench.gate.comparison import compare
from vkiln.bench.gate.estimate import estimate


def verdict(old, new, threshold=0.05):
    return compare([old], [new], threshold).changes[0].verdict


@pytest.mark.parametrize(
    ("ratio", "noise", "expected"),
    [
        (1.1, 0.002, "slower"),
        (0.9, 0.002, "faster"),
        (1.0, 0.002, "same"),
        (1.03, 0.002, "same"),  # significant, but under the threshold
        (1.1, 0.2, "inconclusive"),
        (1.0, 0.2, "inconclusive"),
        (1.05, 0, "inconclusive"),
        (1.051, 0, "slower"),
    ],
)
def test_verdicts(made_up, ratio, noise, expected):
    old, new = (made_up("a", time, between=noise, within=noise, seed=n) for n, time in enumerate([1, ratio]))
    assert verdict(old, new) == expected


def test_many_samples_do_not_make_up_for_few_processes(made_up):
    old, new = (made_up("a", time, samples=500, between=0.1, seed=n) for n, time in enumerate([1, 1.15]))
    assert verdict(old, new) == "inconclusive"


def test_one_process_is_not_trusted_on_a_software_device(made_up):
    def one_process(ratio, **metadata):
        return verdict(made_up("a", 1, 1, **metadata), made_up("a", ratio, 1, seed=1, **metadata))

    assert one_process(1.2, device_kind="gpu") == "slower"
    assert one_process(1.2, device_kind="software") == "inconclusive"
    assert one_process(2.5, device_kind="software") == "slower"


def test_one_value_decides_a_large_change_only(made_up):
    old = made_up("a", 1, 1, 1, clock="host")
    assert verdict(old, made_up("a", 1.3, 1, 1, clock="host")) == "inconclusive"
    assert verdict(old, made_up("a", 9, 1, 1, clock="host")) == "slower"


def test_more_benchmarks_ask_for_more_evidence(made_up):
    old, new = made_up("a", 1, between=0.02), made_up("a", 1.1, between=0.02, seed=1)
    assert 0.0001 < estimate(old, new).p_value < 0.01
    others = [made_up(f"other {n}", 1) for n in range(100)]
    assert compare([old], [new]).fails
    assert not compare([old, *others], [new, *others]).fails


def test_noise_alone_seldom_raises_an_alarm(made_up):
    def run(seed):
        return [made_up(f"b{n}", 1, between=0.1, within=0.02, seed=seed) for n in range(10)]

    assert sum(compare(run(2 * seed), run(2 * seed + 1)).fails for seed in range(200)) <= 6


def test_pairing_cancels_drift_but_only_within_one_run(made_up):
    def side(time, token):  # one seed: both drift alike
        return made_up("a", time, processes=16, between=0.5, interleaved=token)

    assert verdict(side(1, "x"), side(1.1, "x")) == "slower"
    assert verdict(side(1, "x"), side(1.1, "y")) == "inconclusive"


@settings(max_examples=40)
@given(st.floats(0.3, 3), st.floats(0, 0.3), st.integers(1, 12), st.integers(1, 12), st.integers(1, 5))
def test_swapping_the_sides_mirrors_the_verdict(made_up, ratio, noise, old_count, new_count, samples):
    old = made_up("a", 1e-6, old_count, samples, between=noise)
    new = made_up("a", 1e-6 * ratio, new_count, samples, between=noise, seed=1)
    forward = verdict(old, new)
    assert verdict(new, old) == {"slower": "faster", "faster": "slower"}.get(forward, forward)


def test_the_study_counts_alarms_and_only_the_planted_catches(made_up):
    def timed(experiment, target, seconds, seed):
        planted = experiment.extra if target == experiment.slowed else 0.0
        axes = {"comparison": experiment.number, "target": target}
        return made_up(f"{experiment.number} {target}", seconds, seed=seed, axes=axes, planted=planted)

    def findings(is_slow):
        cases = list(product(study.design(20, 10, {"kernel": 0.5}), ["narrow", "wide"]))
        old = [timed(*case, 1, seed=0) for case in cases]
        new = [timed(*case, 2 if is_slow(*case) else 1, seed=1) for case in cases]
        alarms, _, caught = study.Findings("against", study.judge(old, new, 0.05)).rows()
        return [alarms["count"], alarms["met"], caught["count"], caught["met"]]

    perfect = findings(lambda experiment, target: target == experiment.slowed)
    assert perfect == ["0 of 20", "too few to tell", "10 of 10", "yes"]
    assert findings(lambda _, target: target == "wide") == ["20 of 20", "no", "5 of 10", "no"]
