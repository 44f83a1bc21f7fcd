"""`python -m bench` as a user runs it, on case files of their own."""

import json
import os
import signal
import subprocess
import sys
import time

import pyperf
import pytest

from vkiln.bench.cli import main
from vkiln.bench.core import results

CASES = """
import os, pathlib, time
import numpy as np
from vkiln import Case
from vkiln.runtime.driver.errors import DeviceLostError

def lose(source):
    raise DeviceLostError("The device was lost.")

def copy(name, reference=lambda source: source, **more):
    return Case(
        name,
        inputs=lambda data: {{"source": data.array(4096)}},
        outputs={{"target": (4096, np.float32)}},
        bind=lambda dev, library, source, target: dev.kernel(library.get("probe_copy")).bind(
            source=source.view(np.uint32), target=target.view(np.uint32), groups=1
        ),
        reference=reference,
        library={library!r},
        **more,
    )

cases = [{cases}]
"""
BRIEFLY = ["--samples", "2", "--sample-time", "0.001"]
# So many bytes that the case is prepared on its own, after the one before it has been timed.
ALONE = "bytes=2**40"


@pytest.fixture
def case_file(tmp_path, library):
    def write(cases):
        path = tmp_path / "my cases.py"
        path.write_text(CASES.format(cases=cases, library=str(library.path)))
        return str(path)

    return write


@pytest.fixture
def earlier(tmp_path):
    run = pyperf.Run([1.0], metadata={"name": "earlier", "vkiln_format": 1}, collect_metadata=False)
    results.save([results.Result(pyperf.Benchmark([run]))], path := tmp_path / "out.json")
    return path


def names(path):
    return [result.name for result in results.load(path) if result.suite == "user"]


def test_results_come_from_several_processes_and_say_what_made_them(case_file, earlier, dev, library, capsys):
    arguments = [case_file('copy("plain", bytes=32768)'), "--processes", "2", "-o", str(earlier), *BRIEFLY]
    assert main(arguments) == 0

    suite = pyperf.BenchmarkSuite.load(str(earlier))
    assert suite.get_benchmark_names() == ["ceilings kind=copy", "user case=plain"]
    benchmark = suite.get_benchmark("user case=plain")
    assert [(len(run.warmups), len(run.values)) for run in benchmark.get_runs()] == [(1, 2), (1, 2)]
    metadata = benchmark.get_metadata()
    assert (metadata["device"], metadata["driver"]) == (dev.info.name, dev.info.driver)
    assert metadata["robust"] == "on"
    assert suite.get_benchmark("ceilings kind=copy").get_metadata()["robust"] == "off"
    assert json.loads(metadata["shaders"]) == {"probe_copy": library.get("probe_copy").sha256}
    assert json.loads(metadata["compilers"]) == library.compilers
    assert metadata["commit"]
    printed = capsys.readouterr().out
    assert "(in cache)" in printed
    assert "cache warm" in printed
    assert ("software device" in printed) == dev.info.is_software


def test_a_wrong_answer_is_recorded_and_the_earlier_file_is_kept(case_file, earlier, capsys):
    before = earlier.read_bytes()
    cases = case_file('copy("wrong", lambda source: source + 1), copy("right")')
    assert main([cases, "--processes", "1", "-o", str(earlier), *BRIEFLY]) == 1
    assert "4096 of 4096 values are wrong" in capsys.readouterr().out
    assert earlier.with_name("out.earlier1.json").read_bytes() == before
    assert names(earlier) == ["user case=right"]
    assert [(each.name, each.kind) for each in results.load_run(earlier).untimed] == [
        ("user case=wrong", "wrong")
    ]
    assert main(["compare", str(earlier), str(earlier)]) == 1
    assert "1 wrong" in capsys.readouterr().out
    assert main(["report", str(earlier)]) == 0
    lead = earlier.with_name("report.md").read_text("utf-8").split("\n\n")[2:4]
    assert "1 wrong result" in lead[0] and "4096 of 4096 values are wrong" in lead[1]


def test_a_cold_case_is_held_against_the_copy_ceiling(case_file, tmp_path, capsys):
    arguments = [case_file('copy("plain", bytes=32768)'), "ceilings", "-k", "plain", "-k", "fma", "--cold"]
    assert main([*arguments, "--processes", "1", "-o", str(tmp_path / "out.json"), *BRIEFLY]) == 0
    printed = capsys.readouterr().out
    assert "% copy" in printed and "\nfma " in printed


def test_a_run_in_which_everything_failed_is_stored(case_file, tmp_path, capsys):
    cases, path = case_file('copy("crash", lambda source: os._exit(7))'), str(tmp_path / "out.json")
    assert main([cases, "--processes", "1", "-o", path, *BRIEFLY]) == 1
    assert pyperf.BenchmarkSuite.load(path).get_benchmark_names() == ["nothing timed"]
    assert main(["compare", path, path]) == 1
    assert "1 failed" in capsys.readouterr().out


def test_each_host_clock_sample_has_a_control(tmp_path):
    path = tmp_path / "out.json"
    assert main(["dispatch", "-k", "sync steps=0", "--processes", "2", "-o", str(path), *BRIEFLY]) == 0
    (sync,) = results.load(path)
    assert [sorted(run) for run in sync.controls] == [["python", "submit"]] * 2
    assert len(json.loads(sync.metadata["control"])["submit"]) == 2


def test_a_crash_is_pinned_on_its_case_and_the_run_goes_on(case_file, tmp_path, capsys):
    cases = case_file('copy("before"), copy("crash", lambda source: os._exit(7)), copy("after")')
    assert main([cases, "--processes", "1", "-o", str(tmp_path / "out.json"), *BRIEFLY]) == 1
    assert "status 7\n  user case=crash" in capsys.readouterr().out
    assert names(tmp_path / "out.json") == ["user case=before", "user case=after"]


def test_nothing_is_written_once_the_device_is_lost(case_file, tmp_path, capsys):
    cases = case_file(f'copy("before"), copy("lost", lose, {ALONE})')
    assert main([cases, "--processes", "1", "-o", str(tmp_path / "out.json"), *BRIEFLY]) == 2
    assert "The device was lost" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.json"))


@pytest.mark.skipif(sys.platform == "win32", reason="the test sends Ctrl-C to a POSIX process group")
def test_ctrl_c_keeps_finished_results_and_the_earlier_file(case_file, earlier, tmp_path):
    before, reached = earlier.read_bytes(), tmp_path / "reached"
    stall = f"lambda source: (time.sleep(0.5), pathlib.Path({str(reached)!r}).touch(), time.sleep(600))"
    cases = case_file(f'copy("finished"), copy("endless", {stall}, {ALONE})')
    command = [sys.executable, "-m", "vkiln.bench", cases, "-o", str(earlier), *BRIEFLY]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    ) as process:
        while not reached.exists() and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        printed, _ = process.communicate(timeout=60)
    assert process.returncode == 130, printed
    assert "Traceback" not in printed
    assert earlier.read_bytes() == before
    assert names(earlier.with_name("out.partial1.json")) == ["user case=finished"]


def test_a_file_that_is_not_results_is_never_replaced(tmp_path, capsys):
    (notes := tmp_path / "notes.json").write_text('{"mine": true}')
    assert main(["dispatch", "-o", str(notes)]) == 2
    assert "stays as it is" in capsys.readouterr().err
    assert notes.read_text() == '{"mine": true}'


def test_list_applies_the_filters(capsys):
    assert (
        main(
            ["dispatch", "--list", "--only", "steps=0", "--only", "depth=2,8", "-k", "ASYNC", "-k", "m*graph"]
        )
        == 0
    )
    assert capsys.readouterr().out.splitlines() == [
        "dispatch mode=async depth=2 steps=0",
        "dispatch mode=async depth=8 steps=0",
        "dispatch mode=graph steps=0",
    ]


def test_descriptors_and_a_batch_file_saved_on_windows(tmp_path, capsys):
    (batch := tmp_path / "shapes.txt").write_bytes(b"\xef\xbb\xbf--stag=axb # mine\r\n\r\nic4ih8oc4kh1\r\n")
    assert main(["--list", "--impl=glsl", "mb1ic4ih8oc4kh3", f"--batch={batch}"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "ceilings kind=copy",
        "ceilings kind=fma",
        "conv problem=mb1ic4ih8oc4kh3 dtype=f32 bias=f32 post_ops=none layout=nchw impl=glsl",
        "conv problem=mb2ic4ih8oc4kh1 dtype=f32 bias=f32 post_ops=none layout=nhwc impl=glsl",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dispach"], "Did you mean 'dispatch'?"),
        (["dispatch", "--peer"], "Did you mean '--peers'?"),
        (["dispatch", "--only", "mod=sync"], "Did you mean 'mode'?"),
        (["dispatch", "--only", "mode=synch"], "Did you mean 'sync'?"),
        (["dispatch", "-k", "nothing"], "No benchmark matches"),
        (["dispatch", "--library", "nowhere"], "nowhere"),
        (["ic3ih8kh3"], "lacks oc"),
        (["--attr-post-ops=rleu", "ic3ih8oc3kh3"], "rleu"),
        (["absent.py"], "absent.py"),
    ],
)
def test_unusable_input_is_named(arguments, message, capsys):
    assert main([*arguments, "--list"]) == 2
    assert message in capsys.readouterr().err
