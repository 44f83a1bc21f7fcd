"""`python -m bench compare OLD NEW`."""

import re
from argparse import ArgumentTypeError
from pathlib import Path
from statistics import median

import pyperf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkiln.bench.cli import main
from vkiln.bench.core.results import Result, Untimed, save
from vkiln.bench.gate.arguments import share


@pytest.fixture
def gate(stored, capsys):
    def run(old, new, *options):
        status = main(["compare", stored("old.json", old), stored("new.json", new), *options])
        return status, "".join(capsys.readouterr())

    return run


def test_a_slowdown_fails_and_its_shader_is_named(gate, made_up):
    old = [made_up("a", 1, shaders={"blur": "1", "copy": "2"}, driver="1.0")]
    new = [made_up("a", 1.2, shaders={"blur": "3", "copy": "2"}, driver="2.0")]
    status, text = gate(old, new)
    assert status == 1
    assert all(part in text for part in ["slower", "+20.0%", "blur", "driver", "Regression"])
    assert "copy" not in text
    assert gate(old, new, "--threshold", "0.25")[0] == gate(old, new, "--threshold=25%")[0] == 0
    assert gate(new, old)[0] == 0


def test_a_missing_benchmark_fails_and_a_new_one_does_not(gate, made_up):
    both = [made_up("a", 1), made_up("b", 1)]
    status, text = gate(both, both[:1])
    assert (status, "1 missing, 1 same" in text) == (1, True)
    status, text = gate(both[:1], both)
    assert (status, "1 same, 1 new" in text) == (0, True)
    assert gate(both, both[:1], "-k", "A")[0] == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ({"device": "H100"}, {"device": "H200"}, "different devices: 'H100' and 'H200'"),
        ({"cpu_model_name": "Xeon"}, {"cpu_model_name": "Epyc"}, "different devices"),
        ({}, {"name": "b"}, "no benchmark in common"),
        ({}, {"unit": "byte"}, "two units"),
    ],
)
def test_what_cannot_be_compared(gate, made_up, old, new, message):
    status, text = gate(*([made_up(**{"name": "a", "seconds": 1} | side)] for side in (old, new)))
    assert (status, message in text) == (2, True)


@pytest.mark.parametrize(
    "content", [b"", b"{}", b"[1]", b'{"version": "1.0", "benchmarks": [{"ru', b"\xff\0"]
)
def test_a_damaged_file(stored, made_up, tmp_path, capsys, content):
    (tmp_path / "bad.json").write_bytes(content)
    assert main(["compare", stored("good.json", [made_up("a", 1)]), str(tmp_path / "bad.json")]) == 2
    assert "bad.json is damaged" in capsys.readouterr().err


def test_another_tools_file_with_a_calibration_run(gate, made_up):
    def timeit(seconds):
        calibration = pyperf.Run([], [(1, seconds)], {"name": "timeit"}, collect_metadata=False)
        return [
            Result(pyperf.Benchmark([calibration, *made_up("timeit", seconds, between=0).pyperf.get_runs()]))
        ]

    status, text = gate(timeit(1e-8), timeit(2e-8))
    assert (status, "20.0 ns" in text, "record no shaders" in text) == (1, True, True)


def test_a_stored_file_is_the_same_as_itself_saved_on_windows(tmp_path, capsys):
    path = Path(__file__).parent.parent / "results-format-1.json"
    (tmp_path / "copy.json").write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert main(["compare", str(path), str(tmp_path / "copy.json")]) == 0
    assert "inconclusive" not in capsys.readouterr().out


def test_a_name_cannot_drive_the_terminal(gate, made_up):
    results = [made_up("a\x1b[2Jb", 1)]
    assert "a\ufffd[2Jb" in gate(results, results)[1]


def test_misplaced_options_are_explained(gate, made_up, tmp_path, capsys):
    assert "takes no --treshold" in gate([made_up("a", 1)], [made_up("a", 1)], "--treshold=1")[1]
    assert main(["compare", str(tmp_path), str(tmp_path)]) == 2
    assert "--interleave" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["5", "-0.1", "nan", "inf%", "five", ""])
def test_a_doubtful_threshold_is_refused(text):
    with pytest.raises(ArgumentTypeError):
        share(text)


@given(st.floats(0, 1))
def test_a_threshold_reads_the_same_in_both_forms(value):
    assert share(f"{100 * value}%") == pytest.approx(share(str(value))) == value


WRONG = Untimed("b", "wrong", "3 of 4 values are wrong", 1)
FAILED = Untimed("b", "failed", "there is no parameter 'gain'", 2)
SKIPPED = Untimed("b", "skipped", "the device lacks f16")


@pytest.mark.parametrize(
    ("old", "new", "verdict", "status", "strict_status"),
    [
        ("timed", WRONG, "wrong", 1, 1),
        (None, WRONG, "wrong", 1, 1),
        (FAILED, FAILED, "failed", 1, 1),
        (FAILED, "timed", "unmatched", 1, 1),
        (WRONG, "timed", "unmatched", 1, 1),
        ("timed", SKIPPED, "missing", 1, 1),
        (SKIPPED, SKIPPED, "skipped", 0, 1),
        (SKIPPED, "timed", "new", 0, 1),
        (None, "timed", "new", 0, 1),
    ],
)
def test_what_a_side_did_not_time_is_never_a_pass(
    made_up, tmp_path, capsys, old, new, verdict, status, strict_status
):
    paths = [str(tmp_path / name) for name in ("old.json", "new.json")]
    for path, side in zip(paths, (old, new), strict=True):
        outcomes = [made_up("a", 1, shaders={"a": "1"}), made_up("b", 1) if side == "timed" else side]
        save(filter(None, outcomes), Path(path))
    assert main(["compare", *paths]) == status
    text = capsys.readouterr().out
    assert f"1 {verdict}" in text
    assert all(side.reason in text for side in (old, new) if isinstance(side, Untimed))
    assert "No regression found" not in text
    assert ("No shader changed" in text) == (verdict == "skipped")
    assert main(["compare", *paths, "--strict"]) == strict_status


def test_the_summary_names_what_was_not_decided(gate, made_up):
    old, new = ([made_up("calm", 1, seed=n), made_up("noisy", 1, between=0.1, seed=n)] for n in range(2))
    status, text = gate(old, new)
    assert (status, "No regression found" in text) == (0, False)
    least = float(re.search(r"Not decided: noisy\. .* could have caught is \+([\d.]+)%", text)[1]) / 100
    fastest = [min(map(median, (run.values for run in side[1].pyperf.get_runs()))) for side in (old, new)]
    for margin, expected in (0.99, 0), (1.01, 1):
        slowed = made_up("noisy", margin * (1 + least) * fastest[0] / fastest[1], between=0.1, seed=1)
        assert gate(old, [new[0], slowed])[0] == expected
    assert gate(old, new, "--strict")[0] == 1
    status, text = gate(old, new, "--strict", "-k", "calm")
    assert (status, "No regression found" in text) == (0, True)


def test_bounds_checks_are_named_and_were_off_in_files_without_the_setting(gate, made_up):
    old = [made_up("a", 1, shaders={"a": "1"})]
    assert re.search(r"robust +off +on", gate(old, [made_up("a", 1, shaders={"a": "1"}, robust="on")])[1])
    assert "robust" not in gate(old, [made_up("a", 1, shaders={"a": "1"}, robust="off")])[1]
