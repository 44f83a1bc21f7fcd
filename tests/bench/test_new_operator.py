"""An operator is two new folders and one line in the export list. This adds one to a copy of the sources."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXPORT = "from vkiln.kernels.triple.host import Triple as Triple\n"
FILES = {
    "kernels/triple/__init__.py": "",
    "kernels/triple/kernel.toml": '[triple]\nsource = "triple.comp"\n',
    "kernels/triple/triple.comp": """#version 460
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
void main() { y[gl_WorkGroupID.x] = 3 * x[gl_WorkGroupID.x]; }
""",
    "kernels/triple/host.py": """
from vkiln.kernels.launch import open_library

class Triple:
    def __init__(self, dev, library=None):
        self.kernel = dev.kernel(open_library(library).get("triple"))

    def bind(self, x, y):
        return self.kernel.bind(x=x, y=y, groups=x.size)
""",
    "bench/ops/triple/__init__.py": "",
    "bench/ops/triple/cases.py": """
import vkiln

def case(size):
    return vkiln.Case(
        f"len{size}",
        inputs=lambda data: {"x": data.array(size, finite=True)},
        outputs={"y": (size, "f32")},
        bind=lambda dev, library, x, y: vkiln.Triple(dev, library).bind(x, y),
        reference=lambda x: 3 * x,
    )

cases = [case(5), case(100)]
""",
    "bench/ops/triple/notation.py": """
from vkiln.bench.ops.triple.cases import case

FLAGS, SUITES, HELP = [], ["triple"], "a length such as len7."

def is_problem(word):
    return word.startswith("len")

def cases(words, library):
    return [case(int(word[3:])) for word in words]
""",
    "bench/ops/triple/suite.py": """
"Multiplies by three."
from functools import partial
from vkiln.bench.core.benchmark import Benchmark
from vkiln.bench.core.checks import case_trial
from vkiln.bench.ops.triple.cases import case

def add_arguments(group):
    group.add_argument("--triple-size", type=int, default=64)

def benchmarks(session):
    for size in [int(word[3:]) for word in session.options.words] or [session.options.triple_size]:
        yield Benchmark("triple", {"size": size}, partial(case_trial, session, case(size), session.library))
""",
    "bench/ops/triple/report.py": """
from vkiln.bench.core.results import select
from vkiln.bench.report.content import Highlight
from vkiln.bench.report.drawing import Chart

def tripling(results):
    times = [each.seconds for each in select(results, "triple")]
    return Chart("The time to triple", lambda axes: axes.plot(times)) if times else None

def highlights(results):
    return [Highlight(str(each.axes["size"]), "values", "tripled") for each in select(results, "triple")]

CHARTS = [tripling]
""",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for part in "vkiln", "bench", "build_tools", "kernels", "runtime":
        shutil.copytree(ROOT / part, folder / part)
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    with (folder / "vkiln" / "__init__.pyi").open("a", encoding="utf-8") as exports:
        exports.write(EXPORT)
    vkiln(folder, "build kernels/triple kernels/probes -o library")
    return folder


def vkiln(folder, line):
    environment = os.environ | {"VKILN_LIBRARY": str(folder / "library"), "PYTHONUTF8": "1"}
    command = [sys.executable, "-m", "vkiln", *line.split()]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_it_is_verified_as_a_family_and_in_its_own_notation(project):
    printed = vkiln(project, "bench verify -j1 -v --validate triple len7")
    assert "ok triple: len100\n" in printed
    assert "ok descriptors: len7\n" in printed
    assert printed.endswith("Ran 1 of 1 built variants.\n3 cases: 3 passed, 0 failed, 0 skipped\n")


def test_its_notation_chooses_its_suite(project):
    assert vkiln(project, "bench --list len7") == "triple size=7\n"


def test_it_is_benchmarked_and_reported(project):
    assert "Wrote 1 results" in vkiln(project, "bench triple --triple-size=96 --processes=1 -o times.json")
    vkiln(project, "bench report times.json")
    assert "**96 values**: tripled" in (project / "report.md").read_text("utf-8")
    assert "<figcaption>The time to triple" in (project / "report.html").read_text("utf-8")
