"""`vkiln tune` as a user runs it, on a kernel whose configurations misbehave in every way."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import vkiln
from vkiln.bench.tune import journal
from vkiln.cli import main
from vkiln.runtime.driver.info import DeviceInfo

SHADER = """\
#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int FAULT = 0;
layout(constant_id = 2) const int DELAY = 0;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
layout(push_constant) uniform P { uint size; };

void main() {
    uint i = gl_GlobalInvocationID.x, noise = i;
    if (i >= size + uint(FAULT == 2)) return;
    for (int step = 0; step < DELAY; step++) noise = (noise * noise + 1u) | 1u;
    float value = FAULT == 3 && isnan(x[i]) ? 0 : x[i];
    y[i] = FAULT == 1 || (DELAY > 0 && noise == 2u) ? 0 : 2 * value;
}
"""
CASES = """\
import os, time, vkiln

def log(what):
    with open("calls", "a") as file:
        print(what, file=file)

def bind(dev, library, config, x, y):
    log(how := config["how"])
    if how == "crash" or (how == "fair" and open("calls").read().count("fair") == 1):  # as if by a reset
        os.kill(os.getpid(), 9)
    while how == "hang" or (os.path.exists("paused") and open("calls").read().count("\\n") >= 8):
        time.sleep(0.05)
    constants = {
        0: 1 << 20 if how == "huge" else 64,
        1: {"zeros": 1, "overrun": 2, "no nan": 3}.get(how, 0),
        2: {"slow": 20_000, "fair": 2_000, "typo": how == "typo" and missing}.get(how) or 0,
    }
    return dev.kernel((library or vkiln.Library("built")).get("double"), constants).bind(
        x=x, y=y, size=1000, grid=1001
    )

def reference(x):
    log("reference")
    return 2 * x

def case(name, space, **more):
    inputs = lambda data: {"x": data.array(1000, "f32")}
    return vkiln.Case(name, inputs, {"y": (1000, "f32")}, bind, reference, space=space, **more)
"""
TUNE = ["tune", "cases.py", "-o", "tuning.json", "--journal", "journals", "-j", "1"]


def build(shader=SHADER):
    Path("double.comp").write_text(shader)
    Path("kernel.toml").write_text('[double]\nsource = "double.comp"\n')
    assert main(["build", ".", "-o", "built", "-j", "1"]) == 0


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


def write_cases(*cases):
    Path("cases.py").write_text(f"{CASES}\ncases = [{', '.join(cases)}]\n")


def searched(name):
    (path,) = Path("journals").glob(f"{name}-*.jsonl")
    return journal.read(path)


def calls():
    """What the case's functions have been called for since the last look."""
    lines = Path("calls").read_text().splitlines()
    Path("calls").unlink()
    return lines


def test_every_fault_is_recorded_and_the_fastest_right_candidate_wins(dev, capsys):
    build()
    hows = ["slow", "zeros", "overrun", "crash", "hang", "huge", "typo", "no nan", "fair"]
    write_cases(f"case('faults', {{'how': {hows}}}, library='built')")
    assert main([*TUNE, "-j", "2", "--timeout", "5", "--validate", "--report", "report.md"]) == 0

    tuned = searched("faults")
    found = {each.config["how"]: each for each in tuned.measurements}
    for how, status, reason in [
        ("zeros", "wrong", "values are wrong"),
        ("overrun", "wrong", "past the end of y"),
        ("no nan", "wrong", "On special data"),
        ("crash", "crashed", "died"),
        ("hang", "timeout", "--timeout=5"),
        ("huge", "unsupported", "1,048,576"),
        ("typo", "error", "cases.py:"),
    ]:
        assert (found[how].status, found[how].seconds) == (status, None)
        assert reason in found[how].reason
    assert tuned.winner == found["fair"] and tuned.winner.verified
    assert len(tuned.default.final_samples) == len(tuned.winner.final_samples) >= 3
    assert calls().count("reference") == 3
    config = vkiln.Tuning("tuning.json").best(dev, "faults")
    assert (config, config.match) == ({"how": "fair"}, "exact")
    assert "fair" in capsys.readouterr().out and "fair" in Path("report.md").read_text()


def test_a_case_with_no_right_candidate_fails_and_a_vast_space_is_searched(capsys, monkeypatch):
    build()
    monkeypatch.setattr(DeviceInfo, "is_software", False)  # so that it warms up, as on a GPU
    vast = "{'how': ['fine'], 'a': range(1000), 'b': range(1000), 'c': range(1000), 'tile': [(1, 2)]}"
    write_cases(
        "case('hopeless', {'how': ['zeros']})", f"case('vast', {vast}, allowed=lambda c: c['a'] > 500)"
    )
    assert main([*TUNE, "--budget", "0.1"]) == 1
    assert "no right candidate for hopeless" in capsys.readouterr().err
    (winner,) = vkiln.Tuning("tuning.json").winners
    assert (winner.problem, winner.config["tile"]) == ("vast", (1, 2)) and winner.config["a"] > 500

    assert main(["winners", "all.json", "--merge", "tuning.json", "--library", "built"]) == 0
    assert "vast on" in (listing := capsys.readouterr().out) and "out of date" not in listing
    build(SHADER.replace("2 * value", "value + value"))
    assert main(["winners", "all.json", "--library", "built"]) == 0
    assert "out of date: double has changed" in capsys.readouterr().out
    assert main(["winners", "all.json", "--library", "built", "--prune"]) == 0
    assert vkiln.Tuning("all.json").winners == ()


def test_it_resumes_after_a_kill_until_a_shader_changes():
    build()
    write_cases("case('long', {'how': ['fine', 'zeros', 'good'], 'n': [1, 2]})")  # opens its own library
    Path("paused").touch()
    with subprocess.Popen([sys.executable, "-m", "vkiln", *TUNE]) as process:
        # It pauses after three references and a batch of four.
        while not (Path("calls").exists() and Path("calls").read_text().count("\n") >= 8):
            assert process.poll() is None
            time.sleep(0.02)
        os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    Path("paused").unlink()
    before = searched("long").measurements
    assert len(before) == 4
    with next(Path("journals").glob("*.jsonl")).open("a") as file:
        file.write('{"config": {"how": "fi')

    assert main(TUNE) == 0
    after = searched("long").measurements
    assert len(after) == 6 and not list(Path("journals").glob("*.answers"))
    assert [(each.config, each.cost) for each in after[: len(before)]] == [(e.config, e.cost) for e in before]

    stored = Path("tuning.json").read_bytes()
    assert main(TUNE) == 0
    assert (searched("long").measurements, Path("tuning.json").read_bytes()) == (after, stored)

    build(SHADER.replace("FAULT == 1 ||", ""))
    assert main(TUNE) == 0
    assert {each.status for each in searched("long").measurements} == {"ok"}


@pytest.mark.parametrize("change", [{}, {"fingerprint": "other"}, {"driver": "newer"}, {"version": 2}])
def test_a_journal_is_resumed_only_if_nothing_has_changed(change):
    blank = journal.Tuned("case", "device", "driver", {"a": [(1, 2)]}, {"a": (1, 2)}, [])
    journal.Journal(path := Path("case.jsonl"), blank, "same").add(row := journal.Measurement({"a": (1, 2)}))
    header, rest = path.read_text().split("\n", 1)
    path.write_text(f"{json.dumps(json.loads(header) | change)}\n{rest}")
    resumed = journal.Journal(path, blank, "same").tuned.measurements
    assert [each.config for each in resumed] == ([] if change else [row.config])


@pytest.mark.parametrize(
    ("cases", "words", "message"),
    [
        ("case('a', {})", [], "no case has a `space`"),
        ("case('a', {'n': []})", [], "n needs a list of values"),
        ("case('a', {'n': [print]})", [], "cannot hold n"),
        ("case('a', {'n': [1]}, default={'n': 2})", [], "n=2, which its space lacks"),
        ("case('a', {'n': [1]}, allowed=lambda config: False)", [], "refuses all"),
        ("case('a', {'m': range(9999), 'n': range(9999)})", ["--exhaustive"], "too many for --exhaustive"),
        ("case('a', {'n': [1]})", ["--budgte=1"], "Did you mean '--budget'"),
        ("case('a', {'n': [1]})", ["-o", "cases.py"], "not a tuning file"),
        ("case('a', {'n': [1]})", ["--report", "report.pdf"], ".html or .md"),
    ],
)
def test_unusable_input_is_refused_before_any_search(cases, words, message, capsys):
    write_cases(cases)
    assert main([*TUNE, *words]) == 2
    assert message in capsys.readouterr().err
    assert not Path("calls").exists()


def test_cases_that_need_a_library_say_so(capsys):
    Path("cases.py").write_text("def cases(library):\n    return library.variants('double')\n")
    assert main(TUNE) == 2
    assert "Give --library DIR" in capsys.readouterr().err
