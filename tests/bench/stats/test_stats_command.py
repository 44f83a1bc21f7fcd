"""`vkiln stats` on AMD's compiler, over the shim on which any submission would hang."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from vkiln.bench.stats import results
from vkiln.cli import main

ON = Path(__file__).parents[3] / ".ci" / "on"
FILES = {
    "kernel.toml": """
        [sums]
        source = "sums.comp"
        constants = { LIVE = 4 }
        [too_wide]
        source = "sums.comp"
        constants = { 1 = 4096 }
        [invert]
        source = "invert.comp"
        [reverse]
        source = "reverse.cl"
    """,
    "sums.comp": """#version 460
        #extension GL_EXT_control_flow_attributes : require
        layout(local_size_x = 64, local_size_x_id = 1) in;
        layout(constant_id = 0) const int LIVE = 1;
        layout(binding = 0) buffer X { float x[]; };
        void main() {
            float sums[LIVE];
            [[unroll]] for (int i = 0; i < LIVE; i++) sums[i] = 0;
            for (uint at = gl_GlobalInvocationID.x; at < x.length(); at += 64)
                [[unroll]] for (int i = 0; i < LIVE; i++) sums[i] = sums[i] * x[at] + i;
            [[unroll]] for (int i = 0; i < LIVE; i++) x[gl_GlobalInvocationID.x * LIVE + i] = sums[i];
        }
    """,
    "invert.comp": """#version 460
        layout(binding = 0, r32f) uniform image2D x;
        void main() { imageStore(x, ivec2(0), 1 - imageLoad(x, ivec2(0))); }
    """,
    "reverse.cl": """
        kernel void reverse(global float *x, local float4 *tile) {
          tile[get_local_id(0)] = x[get_global_id(0)];
          barrier(CLK_LOCAL_MEM_FENCE);
          x[get_global_id(0)] = dot(tile[get_local_size(0) - 1 - get_local_id(0)], tile[0]);
        }
    """,
    "cases.py": """
import os, time
import numpy as np
import vkiln

def sums(dev, library, x):
    assert np.asarray(x)[0] == 7
    np.asarray(dev.array(np.ones(10_000_000, np.float32)))  # more than the staging ring holds
    dev.run(dev.kernel(library.get("sums"), {"LIVE": 2}).bind(x=x, grid=64))
    return dev.graph([dev.kernel(library.get("sums"), {"LIVE": 8}).bind(x=x, grid=64)] * 2)

binds = {"crash": lambda *_, x: os.abort(), "hang": lambda *_, x: time.sleep(600), "sums": sums}
inputs = lambda data: {"x": np.full(64, 7, np.float32)}
cases = [vkiln.Case(name, inputs, {"x": (64, np.float32)}, bind, None) for name, bind in binds.items()]
invert = lambda dev, library, x: dev.kernel(library.get("invert")).bind(x=x, grid=1)
outputs = {"x": ((8, 8), np.float32)}
cases.append(vkiln.Case("image", lambda data: {}, outputs, invert, None, images={"x": "r32f"}))
""",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    assert main(["build", ".", "-o", "built"]) == 0


def on_amd(*words, status):
    if not (os.environ.get("CI") or shutil.which("apt-get")):
        pytest.skip("AMD's compiler comes from Debian's packages")
    command = [ON, "navi21", sys.executable, "-m", "vkiln", "stats", "built", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_an_edit_that_spills_fails(project):
    assert "3 compiled, 1 skipped, 0 failed" in on_amd("-o", "old.json", status=0)
    old = results.read(Path("old.json"))
    assert "maxComputeWorkGroup" in old.subjects["too_wide"].reason
    assert old.pipelines()["reverse"].figures["shared_memory"] == 64 * 16
    assert old.pipelines()["sums"].figures["registers"] == old.pipelines()["sums"].raw["VGPRs"] > 0

    Path("kernel.toml").write_text(FILES["kernel.toml"].replace("LIVE = 4", "LIVE = 300"))
    assert main(["build", ".", "-o", "built"]) == 0
    shown = on_amd("--baseline", "old.json", "-o", "new.json", "--summary", "summary.md", status=1)
    assert "1 regression " in shown
    assert " spills 0 → " in Path("summary.md").read_text(encoding="utf-8")
    assert results.read(Path("new.json")).subjects["reverse"] == old.subjects["reverse"]


def test_cases_give_what_they_bind_past_a_crash_and_a_hang(project):
    on_amd("--cases", "cases.py", "-o", "stats.json", "--timeout", "8", "-j", "2", status=1)
    subjects = results.read(Path("stats.json")).subjects
    assert "crashed" in subjects["cases/crash"].reason
    assert "--timeout" in subjects["cases/hang"].reason
    assert list(subjects["cases/image"].pipelines) == ["invert"]
    constants = {label: each.constants for label, each in subjects["cases/sums"].pipelines.items()}
    assert constants == {"sums": "0=2", "sums #2": "0=8"}


def test_a_driver_without_statistics_is_an_error(dev, capsys):
    if "pipelineExecutableInfo" in dev.info.features:
        pytest.skip("this driver has statistics")
    assert main(["stats"]) == 2
    assert "reports no statistics" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o mine.txt", "It stays as it is"),
        ("--summary mine.txt", "not an earlier summary"),
        ("-o .", "not an ordinary file"),
        ("-o a.json --baseline a.json", "named twice"),
        ("--baseline a.json", "Cannot read a.json"),
        ("--threshold 5", "neither a share"),
        ("--only nothing", "No kernel matches"),
        ("--cases pool --only nothing", "No case matches"),
    ],
)
def test_unusable_input(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    Path("mine.txt").write_text("mine")
    assert main(["stats", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert Path("mine.txt").read_text() == "mine"
