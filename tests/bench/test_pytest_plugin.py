"""The fixtures, in a user's own project."""

import json
import subprocess
import sys

USERS_TESTS = """
import numpy as np, pytest, vkiln
from vkiln.kernels.probes.reference import xorshift

library = vkiln.Library({library!r})

def bind(dev, library, words):
    return dev.kernel(library.get("probe_spin")).bind(words=words, count=64, steps=9, grid=64)

def case(steps):
    inputs = lambda data: {{"words": np.arange(64, dtype=np.uint32)}}
    outputs = {{"words": (64, np.uint32)}}
    return vkiln.Case("spin", inputs, outputs, bind, lambda words: xorshift(words, steps))

@pytest.mark.benchmark(group="mine")
def test_work(benchmark, vkiln_benchmark, vkiln_device, monkeypatch):
    monkeypatch.setattr(vkiln_device, "time", lambda graph: 0.25)  # long enough for samples of one loop
    vkiln_benchmark(bind(vkiln_device, library, vkiln_device.zeros(64, np.uint32)), rounds=3)

def test_case(vkiln_benchmark):
    vkiln_benchmark(case(9), library, rounds=2)

def test_wrong_case(vkiln_benchmark):
    vkiln_benchmark(case(8), library)
"""


def test_kernels_are_checked_then_timed_by_the_device(tmp_path, library, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would turn timing off
    (tmp_path / "test_mine.py").write_text(USERS_TESTS.format(library=str(library.path)))
    command = [sys.executable, "-m", "pytest", "-q", "--benchmark-json=times.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 2 passed" in done.stdout, done.stdout + done.stderr
    assert "values are wrong" in done.stdout

    times = {each["name"]: each for each in json.loads((tmp_path / "times.json").read_text())["benchmarks"]}
    assert set(times) == {"test_work", "test_case"}
    assert (times["test_work"]["group"], times["test_work"]["stats"]["data"]) == ("mine", [0.25] * 3)
    assert times["test_case"]["stats"]["min"] > 0
    assert times["test_case"]["extra_info"]["robust"] == "on"
    assert times["test_case"]["extra_info"]["shaders"] == {"probe_spin": library.get("probe_spin").sha256}


def test_other_projects_pay_nothing():
    code = (
        "import sys, vkiln.bench.pytest_plugin; sys.exit('numpy' in sys.modules or 'vulkan' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
