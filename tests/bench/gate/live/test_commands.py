"""`--against`, `--interleave` and `calibrate` with real processes. No timing decides a test."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from vkiln.bench.cli import main
from vkiln.build_tools.builder import Build
from vkiln.build_tools.options import Options

SOURCE = """#version 460
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
%s
void main() { uint i = gl_GlobalInvocationID.x; y[i] = %s; }
"""
PUSH = "layout(push_constant) uniform P { float factor; };"
# The clock is made up: each kernel takes the time that the module `settings` gives it.
CASES = """
import numpy as np, vkiln
from vkiln.bench.core import benchmark, checks
from settings import ARGUMENTS, SECONDS

checks.on_device = lambda dev, work: lambda loops: benchmark.Sample(loops * SECONDS[work.shaders[0].name], 1)

def cases(library):
    vkiln.Library("build/shaders")
    for name in library.kernels:
        def bind(dev, library, x, y, name=name):
            kernel = dev.kernel(vkiln.Library("out").get(name) if OPENS_ITS_OWN else library.get(name))
            return kernel.bind(x=x, y=y, grid=64, **ARGUMENTS.get(name, {}))

        inputs = lambda data: {"x": data.array(64, np.float32)}
        yield vkiln.Case(name, inputs, {"y": (64, np.float32)}, bind, lambda x: 2 * x, library="out")
"""
BRIEFLY = ["--processes=2", "--rounds=2"]


def write_project(folder, kernels, seconds=None, opens_its_own=True):
    """`kernels` gives each one's result. One that uses `factor` has a push constant."""
    shutil.rmtree(folder / "shaders", ignore_errors=True)
    (folder / "shaders").mkdir(parents=True)
    (folder / "bench").mkdir(exist_ok=True)
    arguments = {name: {"factor": 2} for name, value in kernels.items() if "factor" in value}
    for name, value in kernels.items():
        (folder / f"shaders/{name}.comp").write_text(SOURCE % (PUSH * (name in arguments), value))
    (folder / "shaders/kernel.toml").write_text("".join(f'[{n}]\nsource = "{n}.comp"\n' for n in kernels))
    (folder / "bench/cases.py").write_text(CASES.replace("OPENS_ITS_OWN", str(opens_its_own)))
    seconds = dict.fromkeys(kernels, 1) | (seconds or {})
    (folder / "bench/settings.py").write_text(f"ARGUMENTS, SECONDS = {arguments}, {seconds}")


def git(*words):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words], check=True)


def commit():
    git("add", "-A")
    git("commit", "-qm", "a commit")


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    (folder := tmp_path / "my project").mkdir()
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    monkeypatch.setenv("VKILN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(folder)
    git("init", "-q")
    return folder


@pytest.fixture
def gate(capsys):
    def run(*words):
        status = main(["compare", *map(str, words), *BRIEFLY])
        text = "".join(capsys.readouterr())
        return (
            status,
            {name: verdict for verdict, name in re.findall(r"(?m)^(\w+)  .*case=(\w+)", text)},
            text,
        )

    return run


def test_each_side_has_its_own_shaders_cases_and_modules(repository, gate, tmp_path, monkeypatch):
    right, wrong = "2 * x[i]", "3 * x[i]"
    write_project(
        repository, {"steady": right, "edited": right, "gone": right, "broken": right, "mended": wrong}
    )
    commit()
    kernels = {"steady": right, "edited": "factor * x[i]", "added": right, "broken": wrong, "mended": right}
    write_project(repository, kernels, {"edited": 14})
    monkeypatch.chdir("bench")
    before = snapshot(repository)

    status, verdicts, text = gate("--against", "HEAD", "cases.py", "-o", tmp_path / "kept")
    expected = {
        "steady": "same",
        "edited": "slower",
        "gone": "missing",
        "added": "new",
        "broken": "wrong",
        "mended": "new",
    }
    assert (status, verdicts) == (1, expected), text
    assert "+1,300.0%" in text
    assert snapshot(repository) == before
    assert list((tmp_path / "temp").iterdir()) == []
    assert main(["compare", str(tmp_path / "kept/old.json"), str(tmp_path / "kept/new.json")]) == 1


def test_a_new_case_file_runs_on_both_sides(repository, gate):
    write_project(repository, {"steady": "2 * x[i]"})
    git("add", "shaders")
    git("commit", "-qm", "no cases yet")
    status, verdicts, text = gate("--against=HEAD", repository / "bench/cases.py")
    assert (status, verdicts) == (0, {"steady": "same"}), text


def test_the_benchmarks_of_a_deleted_case_file_do_not_pass(repository, gate):
    write_project(repository, {"steady": "2 * x[i]"})
    commit()
    (repository / "bench/cases.py").unlink()
    status, _, text = gate("--against=HEAD", "bench/cases.py")
    assert (status, "no benchmark in common" in text) == (2, True), text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--against=nowhere", "bench/cases.py"], "git fetch"),
        (["--against=HEAD"], "Name a file of cases"),
        (["--against=HEAD", "other.py"], "no case file other.py"),
        (["--against=HEAD", "bench/cases.py", "--shaders=elsewhere"], "elsewhere is not in"),
        (["--against=HEAD", "bench/cases.py", "--peers"], "takes no --peers"),
        (["--against=HEAD", "bench/cases.py", "-o", "."], "stays as it is"),
        (["--against=HEAD", "bench/cases.py"], "\nshaders/steady.comp:6: error"),
        (["--interleave", "unbuilt", "unbuilt"], "unbuilt"),
        (["--interleave", "a", "b", "--library=c"], "takes no --library"),
    ],
)
def test_refusals(repository, gate, words, message):
    write_project(repository, {"steady": "undeclared"})
    (repository / "new.json").write_text("mine")
    commit()
    status, _, text = gate(*words)
    assert (status, message in text) == (2, True), text


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_a_case_that_opens_one_build_on_both_sides_does_not_pass(repository, gate, tmp_path):
    write_project(repository, {"edited": "2 * x[i]"})
    Build([repository / "shaders"], tmp_path / "mine", Options()).run()
    cases = repository / "bench/cases.py"
    cases.write_text(cases.read_text().replace('Library("out")', f"Library({str(tmp_path / 'mine')!r})"))
    commit()
    (repository / "shaders/edited.comp").write_text(SOURCE % ("", "x[i] + x[i]"))
    status, verdicts, text = gate("--against", "HEAD", "bench/cases.py")
    assert (status, verdicts, "not from the new side's build" in text) == (1, {"edited": "failed"}, True)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_leaves_nothing_behind(repository, tmp_path, how):
    write_project(repository, {"steady": "2 * x[i]"})
    commit()
    command = [
        sys.executable,
        "-m",
        "vkiln",
        "bench",
        "compare",
        "--against=HEAD",
        "bench/cases.py",
        "-o",
        "kept",
    ]
    env = os.environ | {"TMPDIR": str(tmp_path / "temp")}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if line.startswith("Pair 2"))
        run.send_signal(how)
        output, _ = run.communicate()
    assert (run.returncode, "case=steady" in output) == (130, True)
    assert (list((tmp_path / "temp").iterdir()), Path("kept").exists()) == ([], False)


def test_interleave_never_passes_a_changed_interface(repository, gate):
    versions = {
        "old": {"steady": "2 * x[i]", "edited": "2 * x[i]"},
        "build/shaders": {"steady": "2 * x[i]", "edited": "factor * x[i]", "added": "2 * x[i]"},
    }
    for name, kernels in versions.items():
        write_project(repository, kernels, opens_its_own=False)
        Build([repository / "shaders"], repository / name, Options()).run()
    cases = repository / "bench/cases.py"
    cases.write_text(cases.read_text().replace("library.kernels", "SECONDS"))
    status, verdicts, text = gate("--interleave", *versions, cases)
    assert (status, verdicts) == (1, {"steady": "same", "edited": "unmatched", "added": "new"}), text


@pytest.mark.usefixtures("library")
def test_the_study_runs_in_both_modes_and_can_be_judged_again(capsys, tmp_path):
    lenient = ["--threshold", "100000%"]  # so that the first batch settles everything
    assert main(["calibrate", "--identical=1", "--slowed=1", *lenient, "-o", str(tmp_path)]) == 0
    text = capsys.readouterr().out
    rows = re.findall(r"(\w+) +(false alarms|\+50.0% in kernel caught|\+15.0% in host caught) +0 of 1", text)
    assert [mode for mode, _ in rows] == ["against"] * 3 + ["files"] * 3
    assert main(["calibrate", "--from", str(tmp_path), *lenient]) == 0
    assert capsys.readouterr().out == text
