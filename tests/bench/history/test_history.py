import json
import os
import re
import runpy
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkiln.bench.cli import main
from vkiln.bench.core import results
from vkiln.bench.history import store, trend
from vkiln.bench.history.commits import Commit, in_order, look_up
from vkiln.bench.history.timeline import timeline

HERE = Path(__file__).parent
CREEP = [1.03**step for step in range(6)]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def measured(made_up, stored):
    """Writes a results file. Each is measured a minute after the last."""
    minutes = iter(range(1000))

    def write(commit, times, device="GPU", driver="1"):
        minute = next(minutes)
        about = {"commit": commit, "device": device, "driver": driver, "seed": minute}
        about["date"] = f"2026-01-01 {minute // 60:02}:{minute % 60:02}:00"
        return stored(f"{minute}.json", [made_up(name, time, **about) for name, time in times.items()])

    return write


def history(*words):
    return main(["history", "kept", *words])


def loaded(device="GPU"):
    return timeline(device, store.load(Path("kept"))[device], 0.05)


def verdicts():
    return {each.name: each.verdict for each in loaded().series}


def git(*words):
    settings = ["-c", "user.name=CI", "-c", "user.email=ci@example.invalid", "-c", "commit.gpgsign=false"]
    env = os.environ | {"GIT_COMMITTER_DATE": "2026-01-01T00:00:00Z"}  # as after a rebase
    return subprocess.check_output(["git", *settings, *words], encoding="utf-8", env=env).strip()


def commits(count):
    git("init", "-q")
    for number in range(count):
        git("commit", "-q", "--allow-empty", "-m", f"Change {number}")
    return git("rev-list", "--reverse", "HEAD").split()


def test_five_changes_of_three_per_cent_fail(measured):
    files = [measured(f"c{at}", {"creeps": time, "steady": 1}) for at, time in enumerate(CREEP)]
    assert [history(file) for file in files] == [0, 0, 0, 0, 0, 1]
    assert verdicts() == {"creeps": "creeping", "steady": "steady"}
    assert re.search(r"\+9\.\d% .*\| creeps ", Path("build/history.md").read_text("utf-8"))
    assert history("--threshold=20%") == 0


@pytest.mark.parametrize(
    ("times", "status"),
    [
        ([1] * 20 + [3, 3], 0),  # a slow spell, so far
        ([1] * 20 + [3, 3, 3], 1),
        ([1] * 20 + [3] * 20 + [1, 1], 0),  # fixed
        ([1] * 10 + [0.3] + [1] * 10, 0),  # one lucky run is no baseline
        ([2] * 10 + [1] * 10 + [1.1] * 3, 1),  # a speed-up hides nothing
        ([1] * 10 + [100, 100] + [1] * 10 + [1.1] * 3, 1),  # nor does a slowdown that was reverted
        ([1.002**step for step in range(80)], 1),
    ],
)
def test_what_counts_as_creep(measured, times, status):
    assert history(*(measured(f"c{at}", {"a": time}) for at, time in enumerate(times))) == status


def test_an_accepted_slowdown_passes_until_the_next(measured):
    assert history(*(measured(f"c{at}", {"a[1]": time, "b": time}) for at, time in enumerate(CREEP))) == 1
    assert history("--accept", "A[1]") == 1
    assert verdicts() == {"a[1]": "too few commits", "b": "creeping"}
    assert history("--accept", "*") == 0
    assert history(*(measured(f"d{at}", {"a[1]": CREEP[-1]}) for at in range(8))) == 0
    assert history(*(measured(f"e{at}", {"a[1]": 1.3}) for at in range(3))) == 1


def test_a_slowdown_right_after_an_acceptance_counts(measured):
    history(*(measured(f"c{at}", {"a": time}) for at, time in enumerate(CREEP)), "--accept=a")
    assert [history(measured(f"d{at}", {"a": 1.3})) for at in range(3)] == [0, 0, 1]


def test_a_fresh_jump_is_not_called_steady(measured, capsys):
    assert history(*(measured(f"c{at}", {"a": time}) for at, time in enumerate([1] * 9 + [10]))) == 0
    assert verdicts() == {"a": "unconfirmed"}
    assert "No creep" not in capsys.readouterr().out


def test_commits_take_their_true_order(measured):
    hashes = commits(12)[::2]
    for at in 3, 5, 0, 4, 1, 2:
        status = history(measured(hashes[at], {"a": CREEP[at]}))
    shutil.rmtree(".git")
    assert [commit.name for commit in loaded().commits] == hashes
    assert status == 1


def test_shallow_clones_give_the_order_too(tmp_path, monkeypatch):
    hashes, found = commits(4), []
    for name in reversed(hashes):
        git("-C", str(tmp_path), "reset", "-q", "--hard", name)
        git("clone", "-q", "--depth=1", tmp_path.as_uri(), str(tmp_path / name))
        monkeypatch.chdir(tmp_path / name)
        found.append(look_up(name))
    assert [commit.name for commit in in_order(found)] == hashes


@settings(derandomize=True, max_examples=30)
@given(st.permutations(range(8)), st.lists(st.integers(0, 3), min_size=8, max_size=8))
def test_ancestry_outranks_wrong_clocks(order, times):
    shuffled = [Commit(str(at), times[at], ancestors=(str(at - 1),)) for at in order]
    assert [commit.name for commit in in_order(shuffled)] == list("01234567")


def test_jobs_that_add_at_once_lose_nothing(measured):
    files = [measured("c", {f"shard {job}": 1, "shared": 1 + job}) for job in range(9)]
    with ThreadPoolExecutor(9) as pool:
        assert set(pool.map(history, files)) == {0}
    history(files[0])  # adds nothing new
    series = {each.name: each for each in loaded().series}
    assert len(series) == 10
    assert len(list(Path("kept").glob("*/*"))) == 9
    assert np.exp(series["shared"].times) == pytest.approx([5], rel=0.01)


def test_dirty_and_unknown_commits_are_kept_but_not_judged(measured):
    hashes = commits(9)
    files = [measured(name, {"a": 1}) for name in hashes]
    files += [measured(name, {"a": 9}) for name in [*(f"{each}-dirty" for each in hashes[-3:]), "unknown"]]
    assert history(*files) == 0
    assert verdicts() == {"a": "steady"}
    assert Path("build/history.html").read_text("utf-8").count('class="dirty"') == 4


def test_benchmarks_come_and_go(measured):
    history(*(measured(f"c{at}", {"old": time}) for at, time in enumerate(CREEP)))
    assert [history(measured(f"d{at}", {"new": 1})) for at in range(3)] == [1, 1, 0]
    assert verdicts() == {"new": "too few commits", "old": "gone"}


def test_a_new_driver_is_a_step_but_no_creep(measured, capsys):
    files = [measured(f"c{at}", {"a": 1 + at // 8}, driver=str(at // 8)) for at in range(16)]
    assert history(*files) == 0
    assert [(step.place, step.is_new_driver) for step in loaded().series[0].steps] == [(8, True)]
    assert "commit c8, on another driver" in capsys.readouterr().out


def test_a_job_answers_for_its_own_device(measured):
    assert history(*(measured(f"c{at}", {"a": time}, "gpu") for at, time in enumerate(CREEP))) == 1
    assert history(measured("c5", {"a": 1}, "GPU")) == 0
    assert history() == 1


def test_a_wrong_result_fails_and_the_rest_is_kept(measured, capsys):
    timed = results.load(Path(measured("c", {"a": 1})))
    results.save([*timed, results.Untimed("b", "wrong", "It differs.", 1)], Path("faulty.json"))
    assert history("faulty.json") == 1
    assert "Left out (wrong): b" in capsys.readouterr().out
    assert list(verdicts()) == ["a"]


def test_steps_are_found_where_they_are():
    times = np.log(np.repeat([1, 1.03, 0.5, 0.6], 30)) + np.random.default_rng(0).normal(0, 0.003, 120)
    assert trend.steps(times, trend.noise(times, np.zeros(1), 0.015)) == [30, 60, 90]


@pytest.mark.parametrize(
    ("baseline", "creeping_peers"),
    [
        (HERE.parent / "gate/h200-0.1.0.json.gz", True),
        # On many of today's layers, cuDNN differs between processes by more than the creep.
        (HERE.parents[2] / "results/h200.json", False),
    ],
    ids=["released", "today"],
)
def test_noise_like_the_baselines_passes_and_creep_in_it_fails(baseline, creeping_peers):
    simulate = SimpleNamespace(**runpy.run_path(str(HERE / "simulate.py")))
    rng = np.random.default_rng(0)
    assert simulate.false_alarms(rng, simulate.noises(baseline), commits=30, histories=10) == 0
    by_gpu = [each for each in simulate.noises(baseline, creeping_peers) if each[0] == "gpu"]
    assert simulate.caught(rng, by_gpu, after=0) >= 0.9


def test_users_text_stays_text(measured):
    odd = "<b id=x>|@me ../汉"
    assert history(*(measured(f"{odd}{at}", {odd: time}, odd, odd) for at, time in enumerate(CREEP))) == 1
    assert "<b id" not in Path("build/history.html").read_text("utf-8")
    assert "| `<b id=x>\\|@me ../汉` " in Path("build/history.md").read_text("utf-8")
    assert [path.name for path in Path("kept").iterdir()] == ["b-id-x-me"]


def test_format_1_opens_as_an_editor_might_save_it():
    shutil.copytree(HERE / "format-1", "kept")
    for path in Path("kept").glob("*/*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    Path("kept/gpu/notes.json").write_text("not ours")
    (series,) = loaded().series
    assert (series.name, series.accepted) == ("a", 0)
    assert np.exp(series.times) == pytest.approx([0.002])


def test_bad_input_is_named(measured, capsys):
    file = measured("c", {"a": 1})
    assert (history(), main(["history", file])) == (2, 2)
    Path("mine.html").write_text("mine")
    assert history(file, "-o", "mine.html") == 2
    (path,) = Path("kept").glob("*/*")
    path.write_text('{"vkiln_history": 2}')
    assert history() == 2
    errors = capsys.readouterr().err
    assert all(each in errors for each in ("holds no history", "is a file", "stays as it is", "Upgrade"))


JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(["vkiln_history", "commit", "measured", "seconds", "gpu", "a", "time", "name"]), JSON)
def test_a_damaged_file_is_refused_or_still_makes_sense(tmp_path_factory, key, value):
    source, folder = next(HERE.glob("format-1/*/c*")), tmp_path_factory.mktemp("kept")
    damaged = json.loads(source.read_bytes(), object_hook=lambda it: it | {key: value} if key in it else it)
    (folder / "gpu").mkdir()
    (folder / "gpu" / source.name).write_text(json.dumps(damaged))
    assert main(["history", str(folder), "-o", str(folder)]) in (0, 2)
