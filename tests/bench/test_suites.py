"""The built-in suites and the peers, measured briefly in this process under the validation layer."""

import itertools
import sys
from collections import deque
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from vkiln.bench import peers
from vkiln.bench.core import options, warmup
from vkiln.bench.core.benchmark import Benchmark, Sample, Session, Trial
from vkiln.bench.core.case import WrongResultError, check
from vkiln.bench.core.checks import counted, require_close, require_equal
from vkiln.bench.core.measure import Measurer
from vkiln.bench.core.plan import plan
from vkiln.bench.core.results import Untimed, load, save
from vkiln.bench.core.tables import all_tables
from vkiln.bench.core.timing import calibrate
from vkiln.bench.gate.comparison import compare
from vkiln.bench.history.store import runs_of
from vkiln.bench.ops.conv import descriptors, notation, problem_sets
from vkiln.kernels.probes.reference import xorshift
from vkiln.runtime.errors import ArgumentError
from vkiln.runtime.tuning import Tuning
from vkiln.runtime.tuning_device import winner_of

TINY = "mb1ic8ih8oc8kh3ph1"


@pytest.fixture
def session(dev, tmp_path):
    return lambda line: Session(
        dev, options.parse([*line.split(), "--samples=1", "--sample-time=1e-6"]), tmp_path
    )


def measure(session, benchmarks=None):
    """Without the ceilings, unless they are asked for."""
    benchmarks = benchmarks or [each for each in plan(session) if each.suite in session.options.suites]
    return list(Measurer(session, {}).measure(deque(benchmarks)))


@pytest.mark.parametrize(
    ("line", "count", "heading"),
    [
        ("ceilings -k copy -k fma -k f16", 3, "TFLOP/s"),
        ("dispatch --only steps=0,64", 14, "speed-up over sync"),
        ("transfer --only bytes=262144", 8, "overlapped"),
        ("postops --only stages=2 --only impl=glsl", 2, "unfused µs"),
        ("postops --attr-post-ops=exp 1x3x4x5 --cold", 1, "cache cold"),
        (f"--dt=f16 --stag=nhwc --impl=glsl --attr-post-ops={problem_sets.CHAIN} {TINY}", 1, "TFLOP/s"),
        ("linear:20-12:mb3:f16:bias+add:f16:per_tensor linear:9-4:mb2:s8:glsl", 2, "TFLOP/s"),
        ("mlp --only op=adam --only impl=opencl", 1, "TFLOP/s"),
        ("startup --only impl=glsl -k compiled*cold", 1, "pipeline_cache"),
    ],
)
def test_a_suite_checks_times_and_tabulates(session, line, count, heading):
    outcomes = measure(session(line))
    assert [each for each in outcomes if isinstance(each, Untimed)] == []
    assert len(outcomes) == count
    assert heading in "\n".join(table.text() + table.note for table in all_tables(outcomes))


def test_the_build_suite_edits_a_copy_of_a_users_tree(session, tmp_path):
    files = {
        "kernel.toml": "[k]\nsource = 'k.comp'\naxes.N = [1, 2]",
        "k.comp": '#version 460\n#include "data.h"\nvoid main() { data[0] = N; }\n',
        "data.h": "layout(binding = 0) buffer Data { uint data[]; };\n",
    }
    (tree := tmp_path / "tree").mkdir()
    for name, text in files.items():
        (tree / name).write_text(text)
    outcomes = measure(session(f"build --tree {tree} --edit data.h --edit-if N==1 -k edit -k no-op"))
    assert [each for each in outcomes if isinstance(each, Untimed)] == []
    assert {(each.axes["job"], each.axes["tool"]): each.metadata.get("compiled") for each in outcomes} == {
        ("edit-comment", "vkiln"): 0,
        ("edit-comment", "ninja"): 2,
        ("edit-branch", "vkiln"): 1,
        ("edit-branch", "ninja"): 2,
        ("no-op", "vkiln"): 0,
        ("no-op", "ninja"): None,
    }
    assert "time against vkiln" in "\n".join(table.text() for table in all_tables(outcomes))
    assert {path.name: path.read_text() for path in tree.iterdir()} == files


@pytest.mark.parametrize("flag", ["--sweep-tiles", "--most-tiles=4"])
def test_a_sweep_of_tiles_points_to_the_tuner(flag):
    with pytest.raises(ArgumentError, match="vkiln tune"):
        options.parse([TINY, flag])


def test_results_record_a_winner_which_the_gate_and_the_history_keep_apart(session, tmp_path, monkeypatch):
    monkeypatch.setenv("VKILN_TUNING", str(tmp_path / "tuning.json"))
    both = session(f"{TINY} mlp:8-8:mb16")
    untuned = measure(both)
    case, _skipped = notation.tuning_cases([TINY], None)
    config = {"impl": "glsl", "tile": "2x1w32x2d1"}
    work = check(case.configured(config), both.dev).work
    Tuning().record(winner_of(both.dev, case.name, config, work, 1e-3))
    save(measure(both), tmp_path / "tuned.json")
    tuned = load(tmp_path / "tuned.json")

    assert [each.tuned for each in [*untuned, *tuned]] == [{}, {}, {case.name: "glsl 2x1w32x2d1"}, {}]
    assert "glsl 2x1w32x2d1" in "".join(table.text() for table in all_tables(tuned))
    (change,) = compare(untuned[:1], tuned[:1]).changes
    assert (change.verdict, change.shaders) == ("inconclusive", {}) and "stored winner" in change.reason
    before, after = ({*itertools.chain(*next(runs_of(side)).seconds.values())} for side in (untuned, tuned))
    assert before & after == {untuned[1].name}


def test_on_a_gpu_the_plans_hold_the_large_problems(dev, tmp_path):
    gpu = SimpleNamespace(info=replace(dev.info, kind="discrete"), missing=dev.missing, array=dev.array)

    def names(*words):
        return [each.name for each in plan(Session(gpu, options.parse([*words, "--peers"]), tmp_path))]

    headline = "conv problem=mb32ic64ih64oc64kh5ph2 dtype=f16 bias=none post_ops=none layout=nhwc"
    assert {f"{headline} impl=matrix", f"{headline} peer=cuDNN"} <= set(names())
    assert sum("peer=ncnn" in name for name in names("conv")) == 4  # two problems in two types
    for words, peer, count in (["conv"], "torch.compile", 14), (["linear"], "cuBLAS", 9):
        assert sum(name.endswith(f"peer={peer}") for name in names(*words)) == count


def test_a_planted_fault_in_a_convolution_is_not_timed(session, monkeypatch):
    def one_tap_short(x, weights, *arguments, **more):
        weights = weights.copy()
        weights[0, 0, 0, 0] = 0
        return reference(x, weights, *arguments, **more)

    reference = descriptors.conv2d
    monkeypatch.setattr(descriptors, "conv2d", one_tap_short)
    [outcome] = measure(session("--impl=glsl mb1ic8ih9oc8kh3ph1"))
    assert (outcome.exit_status, outcome.kind, outcome.reason[:11]) == (1, "wrong", "an error is")


def test_peers_that_are_missing_or_wrong_are_reported_and_never_timed(session, monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    timed = []
    wrong = Trial(lambda: require_equal([1], [2]), timed.append)
    benchmarks = [
        Benchmark("dispatch", {}, lambda: peers.require("wgpu"), peer="wgpu"),
        Benchmark("dispatch", {}, lambda: wrong, peer="wrong"),
    ]
    assert measure(session("dispatch"), benchmarks) == [
        Untimed("dispatch peer=wgpu", "skipped", "wgpu is missing"),
        Untimed("dispatch peer=wrong", "wrong", "1 of 1 values are wrong"),
    ]
    assert not timed


@pytest.mark.parametrize(
    ("package", "line"),
    [
        ("torch", f"--stag=nhwc --attr-post-ops={problem_sets.CHAIN} ic4ih9oc6oh5kh4sh2 -k peer=PyTorch"),
        ("torch", "linear:9-4:mb2:f16:bias+mul:f16:per_oc+gelu -k peer=PyTorch"),
        ("ncnn", "mb1ic4ih9iw7oc8kh3kw2sh2ph1 -k peer=ncnn"),
        ("slangpy", "dispatch transfer --only bytes=1024 -k peer=slangpy"),
        ("wgpu", "dispatch transfer --only bytes=1024 -k peer=wgpu"),
    ],
)
def test_an_installed_peer_gives_the_right_answer(session, package, line):
    pytest.importorskip(package, reason="peers are optional")
    for benchmark in plan(session(f"{line} --peers")):
        if benchmark.peer:
            trial = benchmark.prepare()
            trial.check()
            assert trial.metadata["peer_version"].startswith(package)


def test_a_dispatch_that_goes_missing_in_any_sample_is_noticed():
    steps = [3, 3, 2]
    done = []
    trial = counted(lambda: done.append(steps[len(done)]), lambda: sum(done), 3)
    trial.check()
    trial.time(1)
    with pytest.raises(WrongResultError):
        trial.time(1)


@pytest.mark.parametrize("values", [[1, np.nan], [1, np.inf], [1, 2.1], [1, 2, 2], [[1, 2]]])
def test_closeness_refuses(values):
    with pytest.raises(WrongResultError):
        require_close(np.array(values), np.array([1.0, 2.0]), 0.01)


@pytest.mark.parametrize(("seconds", "loops"), [(2**-10, 16), (1, 1), (1e-12, 2048), (0, 2048)])
def test_calibration_fills_the_sample_time(seconds, loops):
    assert calibrate(Trial(None, lambda count: Sample(count * seconds, 1)), 2**-6) == loops


def test_the_xorshift_reference_equals_stepping():
    words = start = np.array([1, 2**31, 0xDEADBEEF], np.uint32)
    for _ in range(37):
        words = words ^ words << 13
        words = words ^ words >> 17
        words = words ^ words << 5
    assert xorshift(start, 37).tolist() == words.tolist()


def test_a_warm_up_lasts_until_the_device_is_as_fast_as_usual(monkeypatch):
    monkeypatch.setattr(warmup, "monotonic", itertools.count(step=0.3).__next__)
    times = []
    gpu_warmup = warmup.GpuWarmup(lambda: times.pop(0))
    # The first, then one from idle, one that is needless, and two on a device that stays throttled.
    for script in [5, 5, 1, 1], [5, 5, 1.1], [1], [2, 2, 2, 2], [2]:
        times += script
        gpu_warmup.warm()
        assert not times


def test_on_a_gpu_the_device_is_warmed_before_each_benchmark(session, monkeypatch):
    events = []
    monkeypatch.setattr(warmup.GpuWarmup, "warm", lambda _: events.append("warm"))
    monkeypatch.setattr(Session, "small", False)
    trial = Trial(lambda: events.append("check"), lambda _: events.append("time") or Sample(1, 1), loops=1)
    measure(session("dispatch"), [Benchmark("dispatch", {}, lambda: trial)])
    assert events == ["check", "warm", "time", "time"]
