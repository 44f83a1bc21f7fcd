"""`compare --interleave` on really built libraries. The clock is made up, so no timing decides a test."""

import itertools
import re

import pytest

from vkiln.bench.cli import main
from vkiln.bench.core import checks, results
from vkiln.bench.core.benchmark import Sample
from vkiln.build_tools.builder import Build
from vkiln.build_tools.options import Options

SOURCE = """#version 460
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
void main() { uint i = gl_GlobalInvocationID.x; y[i] = %s; }
"""
CASES = """
import numpy as np, vkiln
cases = [
    vkiln.Case(
        name,
        inputs=lambda data: {"x": data.array(64, np.float32)},
        outputs={"y": (64, np.float32)},
        bind=lambda dev, library, x, y, name=name: dev.kernel(library.get(name)).bind(x=x, y=y, grid=64),
        reference=lambda x: 2 * x,
    )
    for name in ["steady", "edited"]
]
"""
EDITS = {"base": "2 * x[i]", "rewritten": "x[i] + x[i]", "wrong": "3 * x[i]", "gone": None}
BRIEFLY = ["--rounds", "4", "--samples", "2"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "cases.py").write_text(CASES)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VKILN_CACHE", str(folder / "cache"))
        for version, edit in EDITS.items():
            (sources := folder / "sources" / version).mkdir(parents=True)
            kernels = {"steady": EDITS["base"]} | ({"edited": edit} if edit else {})
            for name, value in kernels.items():
                (sources / f"{name}.comp").write_text(SOURCE % value)
            (sources / "kernel.toml").write_text("".join(f'[{n}]\nsource = "{n}.comp"\n' for n in kernels))
            Build([sources], folder / version, Options()).run()
    return folder


@pytest.fixture
def clock(monkeypatch):
    """Gives each shader the time that `clock.cost(shader)` says, and notes whose turn it was."""

    class Clock:
        cost = staticmethod(lambda shader: 1.0)

        def __init__(self):
            self.turns = []

        def on_device(self, dev, work):
            self.turns.append(work.shaders[0])
            seconds = self.cost(work.shaders[0])
            return lambda loops: Sample(loops * seconds, loops * seconds)

    monkeypatch.setattr(checks, "on_device", (fake := Clock()).on_device)
    return fake


@pytest.fixture
def gate(project, clock, capsys):
    def run(old, new, *options):
        paths = [str(project / name) for name in (old, new, "cases.py")]
        return main(["compare", "--interleave", *paths, *BRIEFLY, *map(str, options)]), "".join(
            capsys.readouterr()
        )

    return run


def test_a_slowdown_shows_through_drift_and_is_kept(gate, clock, tmp_path, capsys):
    def cost(shader):
        drift = 3 ** ((len(clock.turns) - 1) // 2 % 4)  # the machine's speed differs in every round
        first = next(each for each in clock.turns if each.name == shader.name)
        return drift * (1 if shader == first else 1.2)

    clock.cost = cost
    status, text = gate("base", "rewritten", "-o", tmp_path)
    assert (status, "1 slower, 1 same" in text) == (1, True)
    assert re.search(r"\+20.0%.*changed +user case=edited", text)
    edited = [each for each in clock.turns if each.name == "edited"]
    assert [each == edited[0] for each in edited] == [True, False, False, True] * 2

    assert main(["compare", str(tmp_path / "old.json"), str(tmp_path / "new.json")]) == 1
    assert capsys.readouterr().out in text


def test_noise_earns_more_rounds_up_to_a_limit(gate, clock, tmp_path):
    times = itertools.cycle([1, 3, 2, 5, 1, 1, 4])
    clock.cost = lambda shader: next(times) if shader.name == "edited" else 1
    assert gate("base", "base", "-o", tmp_path)[0] == 0
    assert [each.pyperf.get_nrun() for each in results.load(tmp_path / "new.json")] == [4, 12]


@pytest.mark.parametrize(
    ("old", "new", "options", "status", "message"),
    [
        ("base", "wrong", [], 1, "values are wrong"),
        ("base", "wrong", ["-k", "edited"], 1, "values are wrong"),
        ("wrong", "wrong", [], 1, "values are wrong"),
        ("wrong", "base", [], 0, "1 same, 1 new"),
        ("base", "gone", [], 1, "1 missing"),
        ("gone", "base", [], 0, "1 same, 1 new"),
        ("base", "unbuilt", [], 2, "unbuilt"),
        ("base", "base", ["--processes=2"], 2, "takes no --processes"),
    ],
)
def test_what_cannot_be_timed(gate, old, new, options, status, message):
    found, text = gate(old, new, *options)
    assert (found, message in text) == (status, True), text


def test_ctrl_c_shows_what_was_finished_and_writes_nothing(gate, clock, tmp_path):
    def cost(shader):
        if shader.name == "edited":
            raise KeyboardInterrupt
        return 1

    clock.cost = cost
    status, text = gate("base", "base", "-o", tmp_path)
    assert (status, "case=steady" in text, list(tmp_path.iterdir())) == (130, True, [])


def test_anothers_file_is_not_replaced(gate, tmp_path):
    (tmp_path / "new.json").write_text("mine")
    assert gate("base", "base", "-o", tmp_path)[0] == 2
    assert (tmp_path / "new.json").read_text() == "mine"


@pytest.mark.usefixtures("library")
def test_the_study_runs_in_both_modes(capsys):
    assert main(["calibrate", "--identical", "1", "--slowed", "1"]) == 0
    assert re.findall(r"(\w+) +[01] of 1 +[01] of 1", capsys.readouterr().out) == ["interleaved", "files"]
