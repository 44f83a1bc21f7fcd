"""PoCL as a case's reference."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import vkiln
from vkiln.bench.core.case import WrongResultError, check
from vkiln.bench.core.data import Data
from vkiln.bench.core.pocl import opencl
from vkiln.bench.verify.case_runner import verify_case
from vkiln.build_tools.toolchain.fetch import set_up_pocl
from vkiln.runtime import paths
from vkiln.runtime.workers import Worker

MANIFEST = """
[scale]
source = "steps.cl"
entry = "scale"
defines = { "TWICE(x)" = "((x) + (x))" }
axes.FACTOR = [2, 3]

[total]
source = "steps.cl"
entry = "total"
defines = { "TWICE(x)" = "x", FACTOR = 1 }

[glsl]
source = "nothing.comp"
"""
SOURCE = """
#include "real.h"
typedef struct { int times; float plus; } Affine;

kernel void scale(global const real *x, global real *y, real bias,
                  float3 shift, Affine last, global int *idle) {
    int i = get_global_id(0);
    y[i] = (TWICE(x[i]) * FACTOR + bias + shift.z) * last.times + last.plus;
}

kernel void total(global const real *x, global real *y, local real *tile) {
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    real sum = 0;
    for (int i = 0; i < get_local_size(0); i++) sum += tile[i];
    if (get_local_id(0) == 0) y[get_group_id(0)] = sum;
}
"""


@pytest.fixture(scope="module", autouse=True)
def installed():
    set_up_pocl()


def bind(dev, library, x, y):
    scaled = dev.empty(64)
    scalars = {"bias": 1, "shift": (0, 0, 4), "last": (2, 7)}
    return [
        dev.kernel(library.get("scale", FACTOR=3)).bind(
            scalars, x=x, y=scaled, idle=dev.zeros(1, "s32"), grid=64
        ),
        dev.kernel(library.get("total")).bind(x=scaled, y=y, tile=16, groups=4, local_size=16),
    ]


def write_sources(folder, source):
    (folder / "headers").mkdir(parents=True)
    (folder / "headers/real.h").write_text("typedef float real;")
    (folder / "kernel.toml").write_text(MANIFEST)
    (folder / "steps.cl").write_text(source)
    (folder / "nothing.comp").write_text("#version 460\nvoid main() {}")
    return vkiln.PoCL(folder, include=[folder / "headers"])


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pocl") / "my shaders"
    reference = write_sources(folder, SOURCE)
    command = [sys.executable, "-m", "vkiln", "build", folder, "-I", folder / "headers", "-o", folder / "out"]
    subprocess.run(command, check=True)
    return vkiln.Case(
        "steps",
        lambda data: {"x": data.array(64, finite=True)},
        {"y": (4, np.float32)},
        bind,
        reference,
        library=folder / "out",
    )


def test_it_gives_what_numpy_does(case):
    inputs = case.contents(Data("exact"))
    expected = case.expected(inputs, exact=True)["y"]
    right = ((6 * inputs["x"] + 5) * 2 + 7).reshape(4, 16).sum(axis=1)
    assert expected.low.tolist() == expected.high.tolist() == right.tolist()


def test_it_finds_the_template_that_a_rule_gives_a_variant(case, tmp_path):
    reference = write_sources(tmp_path, SOURCE)
    (tmp_path / "three.cl.j2").write_text(SOURCE.replace("FACTOR", "{{ FACTOR + 1 }}"))
    rule = "when = [{ if = 'FACTOR == 3', source = 'three.cl.j2' }]\n"
    (tmp_path / "kernel.toml").write_text(MANIFEST.replace("[total]", rule + "[total]"))
    inputs = case.contents(Data("exact"))
    right = ((8 * inputs["x"] + 5) * 2 + 7).reshape(4, 16).sum(axis=1)
    assert replace(case, reference=reference).expected(inputs, exact=True)["y"].low.tolist() == right.tolist()


def test_threads_may_ask_at_once(case):
    inputs = [case.contents(Data("exact", seed)) for seed in range(8)]
    with ThreadPoolExecutor(4) as threads:
        together = [answer["y"].low.tolist() for answer in threads.map(case.expected, inputs)]
    assert together == [case.expected(each)["y"].low.tolist() for each in inputs]


def test_a_right_kernel_passes(case, dev):
    outcome = verify_case(case, dev)
    assert outcome.status == "passed", outcome.message


def test_a_module_that_differs_from_its_source_fails(case, dev, tmp_path):
    with pytest.raises(WrongResultError, match="4 of 4 values are wrong"):
        check(replace(case, reference=write_sources(tmp_path, SOURCE.replace("+ bias", "- bias"))), dev)


@pytest.mark.parametrize(
    ("change", "message"),
    [(("x[i]", "undeclared"), "steps.cl:8"), (("y[i] =", "y[i + (1L << 44)] ="), "PoCL crashed on scale")],
)
def test_a_failure_of_pocl_is_an_error_of_that_case_alone(case, dev, tmp_path, change, message):
    outcome = verify_case(replace(case, reference=write_sources(tmp_path, SOURCE.replace(*change))), dev)
    assert outcome.status == "error" and message in outcome.message
    check(case, dev)


def test_glsl_is_refused(case, dev):
    glsl = replace(case, bind=lambda dev, library, x, y: dev.kernel(library.get("glsl")).bind(groups=1))
    assert "PoCL runs only OpenCL C" in verify_case(glsl, dev).message


def test_without_pocl_the_message_says_how_to_get_it(case, dev, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "pocl", lambda: tmp_path)
    outcome = verify_case(case, dev)
    assert outcome.status == "error" and "vkiln setup --pocl" in outcome.message


def test_without_a_linker_there_is_an_error_and_no_answer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path))
    launch = opencl.Launch(
        opencl.Program("kernel void k(global int *y) { *y = 1; }"), "k", {"y": 0}, [1], [1]
    )
    with Worker(opencl.service) as worker, pytest.raises(opencl.PoCLError, match="linker"):
        worker.ask(([launch], [bytes(4)]))


def answers(*bodies, options=()):
    """What each body leaves in `y`, which starts as 0 to 15, when one worker runs them in turn."""
    with Worker(opencl.service) as worker:
        for body in bodies:
            source = f"kernel void k(global int *y, int n) {{ int id = get_global_id(0); {body} }}"
            arguments = {"y": 0, "n": np.int32(5).tobytes()}
            launch = opencl.Launch(opencl.Program(source, options), "k", arguments, [16], [16])
            yield np.frombuffer(
                worker.ask(([launch], [np.arange(16, dtype="i4").tobytes()]))[0], "i4"
            ).tolist()


def test_invocations_may_leave_a_loop_early():
    (y,) = answers("for (int i = 0; i < n; i++) if (id % 4 == 1) return; y[id] = -1;")
    assert y == [i if i % 4 == 1 else -1 for i in range(16)]


def test_a_load_is_not_repeated_after_a_barrier():
    wait = "barrier(CLK_LOCAL_MEM_FENCE);"
    (y,) = answers(
        f"local int t[16]; t[id] = n; {wait} int x = t[id ^ 1]; {wait} t[id] = y[id]; {wait} y[id] = x;"
    )
    assert y == [5] * 16


def test_a_kernel_that_cannot_load_is_not_mistaken_for_an_earlier_one():
    # Unoptimised, this PoCL leaves a symbol of its asynchronous copy undefined.
    copy = "local int t[4]; event_t e = async_work_group_copy(t, y, 4, 0); wait_group_events(1, &e);"
    with pytest.raises(opencl.PoCLError, match="cannot run"):
        list(answers("y[id] = 7;", copy, options=("-cl-opt-disable",)))
