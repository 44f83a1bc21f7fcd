"""`python -m bench compare OLD NEW`."""

from argparse import ArgumentTypeError
from pathlib import Path

import pyperf
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vkiln.bench.cli import main
from vkiln.bench.core.results import Result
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
        return [Result(pyperf.Benchmark([calibration, *made_up("timeit", seconds).pyperf.get_runs()]))]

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
